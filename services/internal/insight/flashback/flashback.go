// Package flashback writes SQL that undoes, or makes again, changes that history
// holds. It never runs any.
package flashback

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// Config has the servers.
type Config struct {
	ClickHouse clickhouse.Config
	// Sources are asked which columns they compute, and which keys cascade.
	Sources map[string]mysql.Config
	// Ready returns nil once history is proved whole for those tables and that period.
	Ready func(ctx context.Context, tables []change.Pattern, from, to change.Micros) error
}

// Request chooses the changes. All of its conditions must hold, and one that is zero always does.
type Request struct {
	Tables   []change.Pattern
	From, To change.Micros
	GTID     string
	UOW      uint64
	Source   string
	// Keys returns history's keys, given the names of the one table's key columns.
	Keys func(columns []string) ([]string, error)

	// Redo asks for the changes themselves, in their own order.
	Redo bool
	// SkipConflicts has the script list a row that is not as it expects, and go on.
	SkipConflicts bool
	// WithoutChildren accepts that rows which a foreign key deleted or cleared are not
	// restored, or that a redo deletes or clears those that are there now.
	WithoutChildren bool
}

// Plan is a request that can be met.
type Plan struct {
	Redo bool `json:"redo"`
	// First and Last are the times of the chosen changes.
	First   change.Micros `json:"first"`
	Last    change.Micros `json:"last"`
	Scripts []*Script     `json:"scripts"`
	// Warnings are what the scripts cannot prevent.
	Warnings []string `json:"warnings"`

	request Request
	history *history
	// chosen is the request as a condition on history.
	chosen string
}

// Script is the part of a plan for one server.
type Script struct {
	Source string   `json:"source"`
	Shards []*Shard `json:"shards"`

	tables map[change.Version]*table
}

// Shard counts the chosen changes to one physical table. A key change is one update.
type Shard struct {
	change.Name
	Inserts uint64 `json:"inserts"`
	Updates uint64 `json:"updates"`
	Deletes uint64 `json:"deletes"`
	// Conflicts counts the rows that have a later change which is not undone, and
	// ConflictKeys has the first of them. Only an undo of a table with a key has any.
	Conflicts    uint64   `json:"conflicts"`
	ConflictKeys []string `json:"conflictKeys,omitempty"`

	versions []*version
}

// version is the chosen changes that have one definition.
type version struct {
	*change.Table
	first position
	// rewrites says that some of them are not plain updates.
	rewrites bool
	// added has the columns that the table has gained since, where all its rows got one known value.
	added []addedColumn
}

// position is a place in a source's stream.
type position struct{ epoch, gsn uint64 }

// ErrNothing says that a request chooses no change.
var ErrNothing = errors.New("history has no such change: check the tables, the time zone, and that they were captured then")

// Prepare checks a request, and counts its changes. Close the plan after use.
func Prepare(ctx context.Context, cfg Config, r Request) (_ *Plan, err error) {
	if r.From == 0 && r.GTID == "" && r.UOW == 0 {
		return nil, errors.New("choose the changes: give the start of a period, a GTID or a uow")
	}
	if r.To != 0 && r.To < r.From {
		return nil, errors.New("the period ends before it begins")
	}
	p := &Plan{Redo: r.Redo, request: r}
	if p.history, err = openHistory(ctx, cfg.ClickHouse); err != nil {
		return nil, err
	}
	if err := p.prepare(ctx, cfg); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Plan) prepare(ctx context.Context, cfg Config) error {
	r := p.request
	if r.From == 0 {
		// The transaction has to be found before its time can be asked about.
		if err := p.count(ctx); err != nil {
			return err
		}
		r.From, r.To = p.First, p.Last
	}
	if err := cfg.Ready(ctx, r.Tables, r.From, r.To); err != nil {
		return err
	}
	if err := p.checkNotices(ctx, r.From, r.To); err != nil {
		return err
	}
	if err := p.count(ctx); err != nil {
		return err
	}
	for _, s := range p.Scripts {
		server, known := cfg.Sources[s.Source]
		if !known {
			return fmt.Errorf("some of the changes are from the source %s, which is not set: give the --source or the --config that capture has", s.Source)
		}
		if err := p.inspect(ctx, s, server); err != nil {
			return fmt.Errorf("source %s: %w", s.Source, err)
		}
	}
	p.warn("triggers on these tables fire again when the script runs")
	return p.warnOfGoneRows(ctx)
}

func (p *Plan) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(p.Warnings, warning) {
		p.Warnings = append(p.Warnings, warning)
	}
}

// Close ends the plan's connection.
func (p *Plan) Close() { _ = p.history.conn.Close() }
