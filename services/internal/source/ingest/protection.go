package ingest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

const (
	withheldText = "a statement was logged without its rows; its text is left out, as the source has column rules"
	// sealedMark begins a stored catalogue that is encrypted, in place of its format.
	sealedMark = 0x80
)

// guard returns how a definition that holds at a place is published. A table with
// protected columns needs the catalogue, since no table map tells which columns
// MySQL computes from them.
func (ts *tables) guard(bare *change.Table, at binlog.Place, ahead *binlog.GTIDSet) (*protect.Guard, error) {
	name := bare.Shard
	rules := ts.policy.For(name)
	if rules.Any() && slices.ContainsFunc(bare.Columns, func(c change.Column) bool { return rules.Of(c.Name) != "" }) && ts.lacks(bare) != nil {
		ts.distrust(name, errors.New("it has other columns"))
		if err := ts.fill(at, ahead); err != nil && !isUnreadable(err) {
			return nil, err
		}
		if why := ts.lacks(bare); why != nil {
			return nil, refusal("%s has protected columns, and the log does not say whether others are computed from them (%w). %s, or leave it out with --exclude", name, why, ts.remedy)
		}
	}
	return ts.guardKnown(bare)
}

// lacks returns why the catalogue does not have a table with those columns.
func (ts *tables) lacks(bare *change.Table) error {
	known, err := ts.definitions.catalog.Table(bare.Shard)
	if err == nil && !slices.EqualFunc(known.Columns, bare.Columns, sameName) {
		return errors.New("the definition that is known has other columns")
	}
	return err
}

func sameName(a, b change.Column) bool { return a.Name == b.Name }

// guardKnown is guard for a definition that the catalogue has.
func (ts *tables) guardKnown(bare *change.Table) (*protect.Guard, error) {
	if !ts.policy.For(bare.Shard).Any() {
		return &protect.Guard{Table: bare}, nil
	}
	ts.derive(bare.Shard)
	if err := ts.policy.Observe(bare.Shard, bare.Columns); err != nil {
		return nil, refusal("%w", err)
	}
	g, err := ts.policy.For(bare.Shard).Guard(bare)
	if err != nil {
		return nil, refusal("%w", err)
	}
	return g, nil
}

func (ts *tables) derive(names ...change.Name) {
	for _, name := range names {
		if ts.policy.For(name).Any() {
			ts.policy.Derive(name, ts.definitions.catalog.Inputs(name))
		}
	}
}

// protectStatement has the rules follow a statement that the catalogue is about
// to, and takes out of its text whatever may be a protected value.
func (s *sequencer) protectStatement(st *logged) {
	ts := &s.tables
	if st.formers = nil; !ts.policy.Active() {
		return
	}
	// Through joins, triggers and variables, DML on any table can quote any other's values.
	if st.Kind == statement.DML {
		st.Text = withheldText
		return
	}
	if st.Kind != statement.Truncate && !st.mayDefine() || len(st.Names) == 0 {
		return
	}
	ts.derive(st.Names...)
	st.formers = map[change.Name]protect.Former{}
	for _, name := range st.Names {
		st.formers[ts.definitions.dialect.Fold(name)] = ts.former(ts.policy, name)
	}
	moves := ts.definitions.dialect.Moves(st.ddl)
	// MariaDB marks CREATE TABLE ... SELECT only by logging it in a transaction.
	moves.FromQuery = moves.FromQuery || st.Creates && s.txn.begun
	ts.policy.Follow(&moves)
	if moves.FromQuery || slices.ContainsFunc(st.Names, func(name change.Name) bool { return ts.policy.For(name).Any() }) {
		st.Text, st.Alteration = ts.definitions.dialect.Redact(st.ddl)
	}
}

func (ts *tables) former(policy *protect.Policy, name change.Name) protect.Former {
	former := protect.Former{Rules: policy.For(name)}
	if known, err := ts.definitions.catalog.Table(name); err == nil {
		former.Columns = known.Columns
	}
	return former
}

// protectEffect leaves out the definition of a table that cannot be published. The
// stream then stops at its first row, unless more DDL mends it before.
func (ts *tables) protectEffect(e *change.Effect, former protect.Former) error {
	if e.Table == nil || !former.Rules.Any() && !ts.policy.For(e.Table.Shard).Any() {
		return nil
	}
	var g *protect.Guard
	bare, err := change.NewTable(*e.Table)
	if err == nil {
		g, err = ts.guardKnown(bare)
	}
	if err != nil {
		e.Table, e.Columns, e.KeepsKey = nil, nil, false
		return err
	}
	g.Effect(e, former)
	return nil
}

// saveCatalog keeps the labels of a protected ENUM or SET, which are its values,
// out of Kafka: by encryption or, with no key, by storing stand-ins.
func (ts *tables) saveCatalog() (data []byte, whole bool) {
	c, key := ts.definitions.catalog, ts.policy.Key()
	switch {
	case !ts.policy.Active():
		return c.Save()
	case key == nil:
		return c.SaveWithout(func(table change.Name, column string) bool { return ts.policy.For(table).Of(column) != "" })
	}
	if data, whole = c.Save(); data != nil {
		data = append([]byte{sealedMark}, key.Seal(data)...)
	}
	return data, whole
}

// loadCatalog begins with an empty one if the key is another.
func loadCatalog(dialect catalog.Dialect, from State, key *protect.Key) (*catalog.Catalog, error) {
	parts := [][]byte{from.Catalog, from.CatalogChanges}
	for i, part := range parts {
		if len(part) > 0 && part[0] == sealedMark {
			var ok bool
			if parts[i], ok = key.Open(part[1:]); !ok {
				return catalog.New(dialect), nil
			}
		}
	}
	return catalog.Load(dialect, parts[0], parts[1])
}

// discreet keeps labels out of the account of a contradiction.
func (ts *tables) discreet(name change.Name, contradiction error) error {
	if errors.Is(contradiction, rows.ErrMismatch) && ts.policy.For(name).Any() {
		return fmt.Errorf("%w on its columns", rows.ErrMismatch)
	}
	return contradiction
}
