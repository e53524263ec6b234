package mirror

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

var privileges = []string{"CREATE DATABASE", "CREATE TABLE", "CREATE VIEW", "DROP TABLE", "DROP VIEW", "SELECT", "INSERT", "ALTER ADD COLUMN", "ALTER DELETE"}

// Check says what the account may lack to keep mirrors. It only warns, as grants on
// each database by name do as well as one on all that begin alike.
func Check(ctx context.Context, cfg clickhouse.Config) (found run.Findings) {
	s, err := Open(ctx, cfg)
	if err != nil {
		found.Add(err)
		return found
	}
	defer s.Close()
	var granted uint8
	grant := strings.Join(privileges, ", ") + " ON " + cfg.Database + "_*.*"
	if err := s.one(ctx, "CHECK GRANT "+grant, &granted); err != nil {
		found.Add(cfg.Explain(err))
	} else if granted == 0 {
		found.Warn(fmt.Sprintf("GRANT %s TO %s;", grant, Identifier(cfg.User)), "the ClickHouse user may lack privileges on the mirrors' databases")
	}
	return found
}
