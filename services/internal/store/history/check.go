package history

import (
	"context"
	"fmt"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// Check returns the server's version and all that would keep a loader from working.
func (s *Store) Check(ctx context.Context) (version string, found run.Findings) {
	if err := s.conn.QueryRow(ctx, "SELECT version()").Scan(&version); err != nil {
		found.Add(s.cfg.Explain(err))
		return "", found
	}
	var year, month int
	if _, err := fmt.Sscanf(version, "%d.%d", &year, &month); err != nil || year*100+month < 2603 {
		found.Fail("upgrade ClickHouse", "ClickHouse is version %s and must be 26.3 or later", version)
		return version, found
	}
	for _, privilege := range []string{"CREATE DATABASE", "CREATE TABLE", "CREATE VIEW", "SELECT", "INSERT", "ALTER TTL", "ALTER MATERIALIZE TTL", "ALTER DELETE", "ALTER UPDATE"} {
		var granted uint8
		on := privilege + " ON " + s.table("*")
		if err := s.conn.QueryRow(ctx, "CHECK GRANT "+on).Scan(&granted); err != nil {
			found.Add(s.cfg.Explain(err))
			return version, found
		}
		if granted == 0 {
			found.Fail(fmt.Sprintf("GRANT %s TO `%s`;", on, s.cfg.User), "the ClickHouse user lacks %s", privilege)
		}
	}
	if files, err := migrations(); err == nil && found == nil {
		_, err = s.schemaVersion(ctx, len(files))
		found.Add(err)
	}
	return version, found
}
