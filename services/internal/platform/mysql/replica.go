package mysql

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// checkReplica refuses a replica whose log lacks some of its primary's changes.
func (s *Server) checkReplica(found *run.Findings, tables []change.Name) error {
	channels, err := s.replicaChannels()
	if len(channels) > 0 && s.variables["log_replica_updates"] != "ON" {
		found.Fail("set log_replica_updates = ON in my.cnf and restart MySQL, or capture from the primary",
			"the server is a replica that does not log what it replicates")
	}
	for _, channel := range channels {
		if i := slices.IndexFunc(tables, replicationFilter(channel)); i >= 0 {
			found.Fail("remove the filter with CHANGE REPLICATION FILTER, exclude the table, or capture from the primary",
				"the server is a replica whose filters leave out %s", tables[i])
		}
	}
	return err
}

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

var likeWildcards = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*", ",", "|")

// likeAny compiles a list of LIKE patterns.
func likeAny(list string) *regexp.Regexp {
	return regexp.MustCompile("^(?:" + likeWildcards.Replace(regexp.QuoteMeta(strings.ToValidUTF8(list, "_"))) + ")$")
}
