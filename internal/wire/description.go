package wire

import "cmp"

// A Description is the published part of a [Listing], as one gateway's roster has it.
type Description struct {
	Name    string
	Labels  Labels
	Retired bool
}

// ListingParts are the two descriptions that the listing of a site's device is merged from.
type ListingParts struct{ Site, Own Description }

// Kept reports whether this gateway's admins have listed or blocked the device, which is then never forgotten.
func (l Listing) Kept() bool { return l.Listed || l.Blocked }

func (l Listing) describedAs(d Description) Listing {
	l.Name, l.Labels, l.Retired, l.Parts = d.Name, d.Labels, d.Retired, ListingParts{}
	return l
}

func (l Listing) description() Description { return Description{l.Name, l.Labels, l.Retired} }

// Own returns what this gateway's admins have said, without what the device's site has.
func (l Listing) Own() Listing {
	if l.Listed && l.Parts == (ListingParts{}) {
		return l
	}
	return l.describedAs(l.Parts.Own)
}

// AtSite returns what the device's site has said. It is zero for a device of no site.
func (l Listing) AtSite() Description {
	if l.Listed {
		return l.Parts.Site
	}
	return l.description()
}

// WithSite returns the listing with site in place of what the device's site had said. The admins'
// name and labels come before the site's, except for [SiteLabel]. Either can retire the device.
func (l Listing) WithSite(site Description) Listing {
	l = l.Own()
	if !l.Listed {
		return l.describedAs(site)
	}
	if site == (Description{}) {
		return l
	}
	own := l.description()
	l = l.describedAs(Description{
		Name:    cmp.Or(own.Name, site.Name),
		Labels:  SiteLabels(site.Labels.Get(SiteLabel), own.Labels, site.Labels),
		Retired: own.Retired || site.Retired,
	})
	l.Parts = ListingParts{Site: site, Own: own}
	return l
}

// SiteLabels returns [SiteLabel] with the name of a site, and the labels of each set whose keys
// have no value yet. Past [MaxLabels], the rest are left out.
func SiteLabels(site string, sets ...Labels) Labels {
	list := append(make([]Label, 0, MaxLabels), Label{SiteLabel, site})
	for _, set := range sets {
	next:
		for key, value := range set.All() {
			for _, l := range list {
				if l.Key == key {
					continue next
				}
			}
			if len(list) < MaxLabels {
				list = append(list, Label{key, value})
			}
		}
	}
	labels, _ := NewLabels(list...) // Each of them has been checked.
	return labels
}
