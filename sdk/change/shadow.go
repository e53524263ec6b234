package change

import "regexp"

// ShadowRole is the part that a table plays in an online schema change.
type ShadowRole uint8

// The helper tables of gh-ost and pt-online-schema-change.
const (
	NotShadow  ShadowRole = iota
	ShadowCopy            // takes the original's place at the swap
	ShadowOld             // the original after the swap, or gh-ost's sentry before it
	ShadowLog             // gh-ost's changelog and checkpoints
)

// pt-online-schema-change adds underscores until it finds a name that is free.
var shadowNames = []struct {
	form *regexp.Regexp
	role ShadowRole
}{
	{regexp.MustCompile(`(?s)^_(.+)_gho$`), ShadowCopy},
	{regexp.MustCompile(`(?s)^_+(.+)_new$`), ShadowCopy},
	{regexp.MustCompile(`(?s)^_(.+?)(?:_[0-9]{14})?_del$`), ShadowOld},
	{regexp.MustCompile(`(?s)^_+(.+)_old$`), ShadowOld},
	{regexp.MustCompile(`(?s)^_(.+)_gh[ck]$`), ShadowLog},
}

// ShadowOf recognises a helper table of an online schema change by its name, and
// returns any other table as it is. The original is a guess: the tools shorten a
// long name, and its own leading underscores look like theirs.
func ShadowOf(n Name) (original Name, role ShadowRole) {
	if n.Table == "" || n.Table[0] != '_' {
		return n, NotShadow
	}
	for _, shadow := range shadowNames {
		if groups := shadow.form.FindStringSubmatch(n.Table); groups != nil {
			return Name{n.Database, groups[1]}, shadow.role
		}
	}
	return n, NotShadow
}
