package consumer

import (
	"context"
	"errors"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Plugin receives whole transactions. Embed Base, and write the methods that matter.
// A Plugin may also be a Resumer and a SnapshotPlugin.
//
// No two methods run at the same time, of one plugin or of several, and transactions
// never overlap. A transaction, a change and its rows are valid until the method returns.
//
// An error from any method ends RunTransactions, after a Rollback of every plugin that
// has begun the transaction and not committed it.
type Plugin interface {
	// Init comes first. If it succeeds, Close comes last.
	Init(ctx context.Context) error
	// Begin comes before a transaction's first change. If it succeeds, a successful
	// Commit or else a Rollback follows.
	Begin(ctx context.Context, tx *Transaction) error
	// Insert also gets the rows of snapshots, unless the plugin is a SnapshotPlugin.
	// Those have the Op change.Snapshot, and may be rows that it already has.
	Insert(ctx context.Context, c *change.Change, row Row) error
	// Update never changes the primary key: that is a Delete and an Insert.
	Update(ctx context.Context, c *change.Change, before, after Row) error
	Delete(ctx context.Context, c *change.Change, row Row) error
	// Notice gets DDL, truncations, and word of changes that have no rows.
	Notice(ctx context.Context, c *change.Change) error
	// Commit must make the transaction's work last before it returns.
	Commit(ctx context.Context, tx *Transaction) error
	// Rollback gives up a transaction, which will come again, here or to another member.
	Rollback(ctx context.Context, tx *Transaction) error
	// Watermark comes between transactions, a few times a second or more.
	Watermark(ctx context.Context, w Watermark) error
	Close(ctx context.Context) error
}

// SnapshotPlugin is a Plugin that takes the rows of snapshots apart from inserts.
type SnapshotPlugin interface {
	Snapshot(ctx context.Context, c *change.Change, row Row) error
}

// Transaction is a MySQL transaction, a statement of DDL, or a chunk of a snapshot.
type Transaction struct {
	// Position is the identity of the last change given, and in Begin that of the first
	// to come. In Commit it is what a Resumer stores.
	Position change.ID
	// UOW, Time and CommitTime are those of each of its changes.
	UOW              uint64
	Time, CommitTime change.Micros
	// GTID is empty where the server assigns none.
	GTID string
	// Torn marks what would be an ErrTorn without Config.AcceptTorn.
	Torn bool
}

// ErrTorn says that capture may have lost a transaction's end. That takes an operator,
// who has accepted a gap or retired the source.
var ErrTorn = errors.New("capture may have lost the end of a transaction")

// ErrMoved is for a Resumer to return when it finds that another process has moved its
// stored position. Reading does not fail: it rolls back, and resumes the source anew.
var ErrMoved = errors.New("the stored position has moved")

// Base is a Plugin whose methods do nothing.
type Base struct{}

// Init implements Plugin.
func (Base) Init(context.Context) error { return nil }

// Begin implements Plugin.
func (Base) Begin(context.Context, *Transaction) error { return nil }

// Insert implements Plugin.
func (Base) Insert(context.Context, *change.Change, Row) error { return nil }

// Update implements Plugin.
func (Base) Update(context.Context, *change.Change, Row, Row) error { return nil }

// Delete implements Plugin.
func (Base) Delete(context.Context, *change.Change, Row) error { return nil }

// Notice implements Plugin.
func (Base) Notice(context.Context, *change.Change) error { return nil }

// Commit implements Plugin.
func (Base) Commit(context.Context, *Transaction) error { return nil }

// Rollback implements Plugin.
func (Base) Rollback(context.Context, *Transaction) error { return nil }

// Watermark implements Plugin.
func (Base) Watermark(context.Context, Watermark) error { return nil }

// Close implements Plugin.
func (Base) Close(context.Context) error { return nil }
