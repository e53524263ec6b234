// Package ingest turns a source's binary log into batches of numbered changes,
// each with the checkpoint from which the stream can carry on.
package ingest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
)

// Source is a server, and what checking it found.
type Source struct {
	Findings run.Findings
	// OnClockLead is told when the server's clock is too far ahead to follow.
	OnClockLead func(time.Duration)
	// Requests returns those that are in the control topic.
	Requests func() []control.SnapshotRequest

	cfg    Config
	filter change.Filter
	server *mysql.Server
	// tables are the physical tables now selected.
	tables    []change.Name
	retention time.Duration
	copies    []FileHead
	schema    *givenSchema
}

// Open connects to the best of a source's servers and checks it. The connection
// is cut when ctx ends.
func Open(ctx context.Context, cfg Config) (*Source, error) {
	s := &Source{cfg: cfg, OnClockLead: func(time.Duration) {}, Requests: func() []control.SnapshotRequest { return nil }}
	server, err := choose(ctx, cfg.MySQL, nil)
	if err != nil {
		return nil, err
	}
	if err := s.use(server); err != nil {
		server.Close()
		return nil, err
	}
	if len(cfg.Archive) > 0 {
		if s.copies, err = OrderFiles(cfg.Archive); err != nil {
			s.Findings.Fail("give --archive the files or the folder that hold copies of the server's logs", "%v", err)
		}
	}
	if s.schema, err = readSchema(cfg.Schema, s.dialect()); err != nil {
		s.Findings.Add(err)
	}
	return s, nil
}

func (s *Source) use(server *mysql.Server) (err error) {
	s.server = server
	if s.filter, err = ParseFilter(s.cfg.Include, s.cfg.Exclude, s.cfg.Shards, server.FoldsCase()); err != nil {
		return err
	}
	if s.Findings, s.tables, err = server.Check(s.filter); err != nil || s.Findings.Err() != nil {
		return err
	}
	s.retention, err = server.Retention()
	return err
}

// Follow takes up what the checkpoint says of servers and tables, now that it is known.
func (s *Source) Follow(ctx context.Context, from *tidemarkv1.Checkpoint) error {
	if err := s.chooseAgain(ctx, from); err != nil || len(from.GetAdded()) == 0 || len(s.cfg.Include) == 0 {
		return err
	}
	s.cfg.Include = slices.Concat(s.cfg.Include, from.GetAdded())
	if err := s.use(s.server); err != nil {
		return err
	}
	return s.Findings.Err()
}

func (s *Source) chooseAgain(ctx context.Context, from *tidemarkv1.Checkpoint) error {
	if len(s.cfg.MySQL.Addresses) < 2 {
		return nil
	}
	server, err := choose(ctx, s.cfg.MySQL, from.GetLog())
	if err != nil {
		return err
	}
	if server.ID() == s.server.ID() {
		server.Close()
		return nil
	}
	s.server.Close()
	if err := s.use(server); err != nil {
		return err
	}
	return s.Findings.Err()
}

// Close ends the connection.
func (s *Source) Close() { s.server.Close() }

// Address returns the address of the server in use.
func (s *Source) Address() string { return s.server.Address }

// Product names the server's kind and version.
func (s *Source) Product() string {
	product := "MySQL " + s.server.Version()
	if s.server.MariaDB() {
		version, _, _ := strings.Cut(s.server.Version(), "-")
		product = "MariaDB " + version
	}
	if managed := s.server.Managed(); managed != "" {
		product += " on " + managed
	}
	return product
}

// Tables returns the logical names of the tables now selected, in order.
func (s *Source) Tables() []change.Name {
	names := make([]change.Name, len(s.tables))
	for i, physical := range s.tables {
		names[i] = s.filter.Shards.Logical(physical)
	}
	slices.SortFunc(names, change.Name.Compare)
	return slices.Compact(names)
}

// Selection describes what the source captures.
func (s *Source) Selection() *tidemarkv1.Selection {
	selection := &tidemarkv1.Selection{Include: s.cfg.Include, Exclude: s.cfg.Exclude, Shards: s.cfg.Shards, FoldCase: s.server.FoldsCase()}
	for _, name := range s.Tables() {
		selection.Tables = append(selection.Tables, &tidemarkv1.TableName{Database: name.Database, Table: name.Table})
	}
	return selection
}

func (s *Source) dialect() catalog.Dialect { return catalog.DialectOf(s.server) }

// connect opens another connection, to the same server as the first.
func (s *Source) connect(ctx context.Context) (*mysql.Server, error) {
	other, err := dial(ctx, s.server.Config)
	if err == nil && other.ID() != s.server.ID() {
		other.Close()
		return nil, fmt.Errorf("%s led to the server %s and now leads to %s; it must not be a balancer over several", other.Address, s.server.ID(), other.ID())
	}
	return other, err
}

func dial(ctx context.Context, cfg mysql.Config) (*mysql.Server, error) {
	conn, err := mysql.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	server, err := mysql.Describe(conn)
	if err != nil {
		conn.Close()
	}
	return server, err
}
