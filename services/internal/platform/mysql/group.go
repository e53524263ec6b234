package mysql

import "github.com/tidemark-cdc/tidemark/services/internal/platform/run"

// groupDoubt says why Group Replication may still bring older commits to a server
// that takes writes, or returns nil. Its channels are not in SHOW REPLICA STATUS.
func (s *Server) groupDoubt() (*run.Finding, error) {
	group, err := s.queryRow(`SELECT @@global.group_replication_group_name AS name,
		CAST(@@global.group_replication_single_primary_mode AS CHAR) AS single_primary`)
	if err != nil || group["name"] == "" {
		return nil, err
	}
	members, err := s.Query(`SELECT MEMBER_ID AS id, MEMBER_STATE AS state, MEMBER_ROLE AS role,
			CAST(COUNT_TRANSACTIONS_IN_QUEUE + COUNT_TRANSACTIONS_REMOTE_IN_APPLIER_QUEUE AS CHAR) AS backlog
		FROM performance_schema.replication_group_members LEFT JOIN performance_schema.replication_group_member_stats USING (MEMBER_ID)`)
	if isDenied(err) {
		return &run.Finding{
			Problem: "the account cannot see whether the server is its replication group's primary",
			Fix:     "grant it SELECT on performance_schema.*",
		}, nil
	} else if err != nil {
		return nil, err
	}
	return judgeGroup(s.ID(), group["single_primary"] == "1", members), nil
}

func judgeGroup(id string, singlePrimary bool, members []Row) *run.Finding {
	var self Row
	reachable := 0
	for _, member := range members {
		if member["id"] == id {
			self = member
		}
		if member["state"] != "UNREACHABLE" {
			reachable++
		}
	}
	switch {
	case self["state"] != "ONLINE":
		return &run.Finding{
			Problem: "the server is set up for a replication group that it is not online in",
			Fix:     "START GROUP_REPLICATION; or, if it has left for good, UNINSTALL PLUGIN group_replication;",
		}
	case !singlePrimary || self["role"] != "PRIMARY":
		return &run.Finding{Problem: "other members of the server's replication group may take writes", Fix: writeHeartbeat}
	case reachable*2 <= len(members): // the others may have elected another primary
		return &run.Finding{Problem: "the server cannot reach a majority of its replication group", Fix: "restore the group's quorum"}
	case self["backlog"] != "0":
		return &run.Finding{Problem: "the server is still applying its replication group's transactions", Fix: "wait until it has caught up"}
	default:
		return nil
	}
}
