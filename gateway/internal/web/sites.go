package web

import (
	"cmp"
	"slices"
	"strings"

	"example.com/rollcall/gateway/internal/web/httpapi"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// fillRemotes sets the parts of a status that concern remotes and sites.
func (b backend) fillRemotes(s *report.Status) {
	s.Remotes = b.cfg.Remotes()
	s.Conflicts, s.ConflictCount = b.cfg.Engine.Conflicts()
	sites := b.cfg.Sites()
	if sites == nil {
		return
	}
	s.Sites = new(report.SiteCounts)
	for _, site := range sites {
		switch site.State {
		case report.SiteOffline:
			s.Sites.Offline++
		case report.SiteUnknown:
			s.Sites.Unknown++
		default:
			s.Sites.Online++
		}
	}
}

// listSites implements [httpapi.ListSites].
func (b backend) listSites(match httpapi.Match) []report.Site {
	counts, sites := b.cfg.Records.Table.CensusByOrigin(), []report.Site{}
	if match != nil {
		counts = b.cfg.Records.Table.CensusByOriginOf(match)
	}
	for _, site := range b.cfg.Sites() {
		site.DeviceCounts = counts[wire.Origin{Remote: site.Remote, Site: site.Name}]
		if match == nil || site.Devices > 0 {
			sites = append(sites, site)
		}
	}
	slices.SortFunc(sites, func(a, b report.Site) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Remote, b.Remote))
	})
	return sites
}
