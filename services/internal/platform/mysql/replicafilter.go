package mysql

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// replicationFilter returns whether a channel drops a table's row events, by
// the rules in the order that MySQL applies them.
func replicationFilter(channel Row) func(change.Name) bool {
	do, wildDo := channel["Replicate_Do_Table"], channel["Replicate_Wild_Do_Table"]
	wildKept, wildDropped := likeAny(wildDo), likeAny(channel["Replicate_Wild_Ignore_Table"])
	return func(n change.Name) bool {
		switch {
		case dropsDatabase(channel["Replicate_Do_DB"], channel["Replicate_Ignore_DB"], n):
			return true
		case listed(do, n.String()):
			return false
		case listed(channel["Replicate_Ignore_Table"], n.String()):
			return true
		case wildKept.MatchString(n.String()):
			return false
		default:
			return wildDropped.MatchString(n.String()) || do != "" || wildDo != ""
		}
	}
}

func dropsDatabase(do, ignore string, n change.Name) bool {
	if do != "" {
		return !listed(do, n.Database)
	}
	return listed(ignore, n.Database)
}

func listed(list, name string) bool { return slices.Contains(strings.Split(list, ","), name) }

var likeWildcards = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*")

// like compiles LIKE patterns into one expression.
func like(patterns ...string) *regexp.Regexp {
	choices := make([]string, len(patterns))
	for i, pattern := range patterns {
		choices[i] = likeWildcards.Replace(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "_")))
	}
	return regexp.MustCompile("(?s)^(?:" + strings.Join(choices, "|") + ")$")
}

func likeAny(list string) *regexp.Regexp { return like(strings.Split(list, ",")...) }
