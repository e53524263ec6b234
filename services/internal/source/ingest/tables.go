package ingest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
)

const (
	// recordCost is about what a record takes in memory apart from its columns.
	recordCost = 450
	// maxCachedBytes bounds the table maps remembered under endless DDL.
	maxCachedBytes = 32 << 20
)

// table is what one table map means to this stream. It is immutable.
type table struct {
	name change.Name
	// definition is nil if the table is not captured.
	definition *change.Table
	// guard turns the plan's rows into those of definition.
	guard *protect.Guard
	// shadow marks an online schema change's copy of a captured table.
	shadow bool
	// plan is nil if nothing needs the table's rows.
	plan     *rows.Plan
	key      []bool
	cascades []cascade
	rowCost  int
}

// tables compiles each table map once, and knows it by its bytes until DDL
// touches its table.
type tables struct {
	filter      change.Filter
	definitions definitions
	keys        foreignKeys
	// policy is nil unless the source has had column rules.
	policy      *protect.Policy
	compiled    map[string]*table
	cachedBytes int
	// incomplete says that the server may have definitions that the catalogue lacks.
	incomplete bool
	// remedy says how to supply a definition.
	remedy string
	// unproved are the tables that are not worth asking for again before their next DDL.
	unproved map[change.Name]bool
}

func (ts *tables) forget() {
	ts.compiled, ts.cachedBytes = nil, 0
	ts.keys.forget()
}

func (ts *tables) useFilter(filter change.Filter) {
	same := func(a, b change.Pattern) bool { return a.String() == b.String() }
	if old := ts.filter; !slices.EqualFunc(old.Include, filter.Include, same) || !slices.EqualFunc(old.Exclude, filter.Exclude, same) ||
		!slices.Equal(old.Shards.Rules(), filter.Shards.Rules()) {
		ts.filter = filter
		ts.forget()
	}
}

// matters reports whether a table is captured, or may take the place of one that is.
func (ts *tables) matters(name change.Name) bool {
	original, role := change.ShadowOf(name)
	return ts.filter.Match(name) || role == change.ShadowCopy && ts.filter.Match(original)
}

func (ts *tables) apply(st *logged) *catalog.Outcome {
	outcome := ts.definitions.catalog.Follow(st.ddl)
	changed := outcome.Touched
	ts.definitions.note(changed)
	ts.derive(st.Names...)
	for _, name := range changed {
		delete(ts.unproved, name)
	}
	ts.incomplete = ts.incomplete || ts.lacksAny(changed)
	if ts.keys.alteredBy(string(st.ddl.SQL), st.Names) {
		ts.forget()
	} else if len(changed) > 0 {
		names := map[change.Name]bool{}
		for _, name := range changed {
			names[lowered(name)] = true // the catalogue may fold case where table maps keep it
		}
		maps.DeleteFunc(ts.compiled, func(_ string, t *table) bool { return names[lowered(t.name)] })
	}
	return outcome
}

func (ts *tables) forgetUncaptured() {
	for name := range ts.definitions.catalog.Tables() {
		if !ts.filter.Match(name) {
			ts.definitions.catalog.Forget(name, "the server that the stream moved to had not logged all that was read")
		}
	}
}

func (ts *tables) lacksAny(names []change.Name) bool {
	return slices.ContainsFunc(names, func(name change.Name) bool { return ts.matters(name) && isUnknown(ts.definitions.catalog, name) })
}

// fill asks the server for the definitions that the catalogue lacks.
func (ts *tables) fill(at binlog.Place, ahead *binlog.GTIDSet) error {
	defer ts.forget()
	ts.incomplete = false
	return ts.definitions.fill(at, ahead)
}

// learn compiles a table map that ends at a place.
func (ts *tables) learn(description []byte, at binlog.Place, ahead *binlog.GTIDSet) (*table, error) {
	name, err := rows.Name(description)
	if err != nil {
		return nil, damaged(err)
	}
	t := &table{name: name}
	captured := ts.filter.Match(name)
	t.shadow = !captured && ts.matters(name)
	if t.cascades, err = ts.keys.from(name, ts.filter, ts.definitions.catalog); err != nil {
		return nil, err
	}
	if captured || t.cascades != nil {
		// Without a plan, every update of a parent counts as cascading.
		if t.plan, err = ts.plan(name, description, at, ahead); err != nil && (captured || !isUnreadable(err)) {
			return nil, err
		}
		// Planning may have taught the catalogue more keys.
		if t.cascades, err = ts.keys.from(name, ts.filter, ts.definitions.catalog); err != nil {
			return nil, err
		}
	}
	for i := range t.cascades {
		t.cascades[i].watched = columnMask(t.plan, t.cascades[i].columns)
	}
	if captured {
		if err := ts.define(t, at, ahead); err != nil {
			return nil, err
		}
	}
	if ts.compiled == nil || ts.cachedBytes > maxCachedBytes {
		ts.compiled, ts.cachedBytes = map[string]*table{}, 0
	}
	ts.compiled[string(description)] = t
	ts.cachedBytes += len(description)
	return t, nil
}

// plan turns to the server if the catalogue lacks the table, or contradicts the log.
func (ts *tables) plan(name change.Name, description []byte, at binlog.Place, ahead *binlog.GTIDSet) (*rows.Plan, error) {
	plan, undefined, err := ts.compile(name, description)
	// The rows do without the catalogue then, but the effect of the table's next DDL does not.
	if plan != nil && plan.Described && ts.definitions.catalog.Contradicts(name, plan.Columns, plan.Key) {
		ts.distrust(name, errors.New("its table map has other columns or another key"))
		ts.incomplete = true
	}
	// Even with full metadata, MariaDB's maps leave some things unsaid.
	if undefined == nil || plan != nil && !ts.definitions.dialect.MariaDB {
		return plan, err
	}
	ts.distrust(name, undefined)
	var fillErr error
	if !ts.unproved[name] {
		fillErr = ts.fill(at, ahead)
	}
	if fillErr != nil && !isUnreadable(fillErr) {
		return nil, fillErr
	}
	plan, still, err := ts.compile(name, description)
	if still == nil {
		return plan, err
	}
	if ts.unproved == nil {
		ts.unproved = map[change.Name]bool{}
	}
	if ts.unproved[name] = true; plan != nil {
		return plan, nil
	}
	ts.distrust(name, still)
	if fillErr != nil {
		still = fmt.Errorf("%w; the log cannot be searched for later DDL: %s", still, fillErr.Error())
	}
	return nil, unreadable("the log does not name the columns of %s, and they cannot be proved for this place (%w). %s, or leave it out with --exclude", name, still, ts.remedy)
}

// distrust forgets what the log has shown to be wrong.
func (ts *tables) distrust(name change.Name, why error) {
	if c := ts.definitions.catalog; !isUnknown(c, name) {
		c.Forget(name, "the log contradicted it: "+why.Error())
	}
}

// compile sets undefined if the catalogue has no definition that fits. A map with
// full metadata then still has a plan.
func (ts *tables) compile(name change.Name, description []byte) (plan *rows.Plan, undefined, err error) {
	defined, undefined := ts.definitions.catalog.Table(name)
	plan, err = rows.Compile(description, ts.definitions.dialect.MariaDB, (*rows.Known)(defined))
	switch {
	case err == nil:
		return plan, undefined, nil
	case !errors.Is(err, rows.ErrNoMetadata) && !errors.Is(err, rows.ErrMismatch):
		return nil, nil, unreadable("%s cannot be captured: %w. Leave it out with --exclude", name, err)
	case undefined == nil:
		undefined = ts.discreet(name, err)
	}
	return nil, undefined, nil
}

func (ts *tables) define(t *table, at binlog.Place, ahead *binlog.GTIDSet) error {
	bare, err := change.NewTable(change.Definition{Name: ts.filter.Shards.Logical(t.name), Shard: t.name, Columns: t.plan.Columns, Key: t.plan.Key})
	if err != nil {
		return damaged(err)
	}
	if t.guard, err = ts.guard(bare, at, ahead); err != nil {
		return err
	}
	t.definition = t.guard.Table
	t.rowCost = max(rowCost(bare), rowCost(t.definition)+dataCost*t.guard.Growth()) + 2*t.plan.MaxLabelBytes()
	if len(t.plan.Key) > 0 {
		t.key = make([]bool, len(t.plan.Columns))
		for _, column := range t.plan.Key {
			t.key[column] = true
		}
	}
	return nil
}

// columnMask marks the named columns. It returns nil if one is not there.
func columnMask(plan *rows.Plan, names []string) []bool {
	if plan == nil {
		return nil
	}
	mask := make([]bool, len(plan.Columns))
	for _, name := range names {
		i := slices.IndexFunc(plan.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
		if i < 0 {
			return nil
		}
		mask[i] = true
	}
	return mask
}
