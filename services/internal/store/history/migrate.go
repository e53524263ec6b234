package history

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/tidemark-cdc/tidemark/schemas"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// Migrate checks the server, and brings the database up to this release's schema.
// Any number of processes may do so at once.
func (s *Store) Migrate(ctx context.Context) error {
	if _, found := s.Check(ctx); found.Err() != nil {
		return found.Err()
	}
	files, err := migrations()
	if err != nil {
		return err
	}
	applied, err := s.schemaVersion(ctx, len(files))
	if err != nil || applied == len(files) {
		return err
	}
	if err := s.createLog(ctx); err != nil {
		return err
	}
	for i := applied; i < len(files); i++ {
		if err := s.apply(ctx, i+1, files[i]); err != nil {
			return fmt.Errorf("apply the migration %s to %s: %w", path.Base(files[i]), s.cfg.Database, err)
		}
	}
	return nil
}

// migrations lists the files in order; a file's version is its place, from 1.
func migrations() ([]string, error) { return fs.Glob(schemas.ClickHouse, "clickhouse/*.sql") }

// schemaVersion returns the last migration applied, and refuses one above known.
func (s *Store) schemaVersion(ctx context.Context, known int) (int, error) {
	var exists uint64
	var version uint32
	err := s.conn.QueryRow(ctx, "SELECT count() FROM system.tables WHERE database = ? AND name = 'migrations'", s.cfg.Database).Scan(&exists)
	if err == nil && exists > 0 {
		err = s.conn.QueryRow(ctx, "SELECT max(version) FROM "+s.table("migrations")).Scan(&version)
	}
	if err != nil {
		return 0, fmt.Errorf("read the schema version of %s: %w", s.cfg.Database, err)
	}
	if int(version) > known {
		return 0, run.StopError{Cause: run.Finding{
			Problem: fmt.Sprintf("ClickHouse database %s has schema version %d and this release knows %d", s.cfg.Database, version, known),
			Fix:     "upgrade Tidemark",
		}}
	}
	return int(version), nil
}

func (s *Store) createLog(ctx context.Context) error {
	err := s.conn.Exec(ctx, "CREATE DATABASE IF NOT EXISTS `"+s.cfg.Database+"`")
	if err == nil {
		err = s.conn.Exec(ctx, "CREATE TABLE IF NOT EXISTS "+s.table("migrations")+
			" (version UInt32, name String, applied_at DateTime('UTC') DEFAULT now()) ENGINE = ReplacingMergeTree ORDER BY version")
	}
	if err != nil {
		return fmt.Errorf("create the ClickHouse database %s: %w", s.cfg.Database, err)
	}
	return nil
}

func (s *Store) apply(ctx context.Context, version int, file string) error {
	script, err := schemas.ClickHouse.ReadFile(file)
	if err != nil {
		return err
	}
	for statement := range strings.SplitSeq(strings.TrimSpace(string(script)), ";\n") {
		if err := s.conn.Exec(ctx, strings.ReplaceAll(statement, "{database}", "`"+s.cfg.Database+"`")); err != nil {
			return err
		}
	}
	return s.insertRows(ctx, "migrations", "version, name", [][]any{{uint32(version), path.Base(file)}})
}
