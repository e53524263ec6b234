package mysql

import (
	"cmp"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// IsPrimary reports whether all commits begin on this server, so that its clock
// and its log's end together bound what is still to come. A stopped channel makes
// it false: nothing tells a promoted replica from one that will be started again.
func (s *Server) IsPrimary() (bool, error) {
	state, err := s.writeState()
	if err != nil || !state.writable || s.isGaleraNode() {
		return false, err
	}
	if channels, err := s.replicaChannels(); err != nil || len(channels) > 0 {
		return false, err
	}
	if !state.mayBeInGroup {
		return true, nil
	}
	doubt, err := s.groupDoubt()
	return err == nil && doubt == nil, err
}

type writeState struct{ writable, mayBeInGroup bool }

func (s *Server) writeState() (writeState, error) {
	query := "SELECT CAST(@@global.read_only AS CHAR) AS read_only"
	if !s.MariaDB() {
		query += `, CAST(COUNT(*) AS CHAR) AS group_plugins
			FROM information_schema.PLUGINS WHERE PLUGIN_NAME = 'group_replication' AND PLUGIN_STATUS = 'ACTIVE'`
	}
	row, err := s.queryRow(query)
	// Newer MariaDB has several words for being read-only.
	writable := (row["read_only"] == "0" || row["read_only"] == "OFF") && s.variables["innodb_read_only"] != "ON"
	return writeState{writable: writable, mayBeInGroup: row["group_plugins"] == "1"}, err
}

// isGaleraNode reports whether the server is in a cluster where any node may take writes.
func (s *Server) isGaleraNode() bool { return s.variables["wsrep_on"] == "ON" }

func (s *Server) replicaChannels() ([]Row, error) {
	if s.MariaDB() {
		return s.Query("SHOW ALL SLAVES STATUS") // without ALL, named connections are left out
	}
	return s.Query("SHOW " + s.replicaWord() + " STATUS")
}

// checkReplica refuses a replica whose log lacks some of its primary's changes,
// and says what would keep a server that takes writes from counting as a primary.
func (s *Server) checkReplica(found *run.Findings, tables []change.Name) error {
	channels, err := s.replicaChannels()
	if err != nil {
		return err
	}
	logsUpdates := "log_slave_updates"
	if s.mysqlAtLeast(8, 0, 26) {
		logsUpdates = "log_replica_updates"
	}
	if (len(channels) > 0 || s.isGaleraNode()) && s.variables[logsUpdates] != "ON" {
		found.Fail(s.setAndRestart(logsUpdates, "ON")+", or capture from the primary", "the server is a replica that does not log what it replicates")
	}
	for _, channel := range channels {
		if i := slices.IndexFunc(tables, replicationFilter(channel)); i >= 0 {
			found.Fail("remove the replication filter, exclude the table, or capture from the primary",
				"the server is a replica whose filters leave out %s", tables[i])
		}
	}
	state, err := s.writeState()
	if err != nil || !state.writable {
		return err
	}
	return s.checkWriter(found, channels, state)
}

const idleWatermark = "so readiness advances only with commits"

func (s *Server) checkWriter(found *run.Findings, channels []Row, state writeState) error {
	for _, channel := range channels {
		if !isReplicating(channel) {
			found.Warn("if it is still a replica, get its replication going; if it was promoted, run "+s.removeChannel(channel),
				"the server takes writes but has an idle replication channel from %s, which may yet bring older changes, "+idleWatermark,
				cmp.Or(channel["Source_Host"], channel["Master_Host"]))
		}
	}
	if s.isGaleraNode() {
		found.Warn(writeHeartbeat, "the server is a Galera node, and other nodes may take writes, "+idleWatermark)
	}
	if !state.mayBeInGroup {
		return nil
	}
	doubt, err := s.groupDoubt()
	if doubt != nil {
		found.Warn(doubt.Fix, "%s, "+idleWatermark, doubt.Problem)
	}
	return err
}

const writeHeartbeat = "have something commit every second, such as pt-heartbeat"

func isReplicating(channel Row) bool {
	return cmp.Or(channel["Replica_IO_Running"], channel["Slave_IO_Running"]) == "Yes" &&
		cmp.Or(channel["Replica_SQL_Running"], channel["Slave_SQL_Running"]) == "Yes"
}
