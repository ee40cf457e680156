package storage

// Keep is a [TableConfig.Salvage] for entries that are of use even if a later
// change to them has been lost.
func Keep(_, value string, _ bool) string { return value }

// KeepIfWhole is a [TableConfig.Salvage] for entries that may come from a backup,
// but not from a damaged file.
func KeepIfWhole(_, value string, whole bool) string {
	if whole {
		return value
	}
	return ""
}
