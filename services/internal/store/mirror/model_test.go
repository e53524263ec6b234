package mirror

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

var modelSeeds = flag.Int("seeds", 1, "how many random streams to try")

// physical is a table of the model, which plays MySQL.
type physical struct {
	*change.Table
	rows [][]*string
	// snapshot is set while its first snapshot runs, and unread has the keys that this has yet to give.
	snapshot func(*change.Table)
	unread   map[string]bool
}

// model writes a random stream, and remembers what the tables held after each transaction.
type model struct {
	*stream
	random *rand.Rand
	tables map[string]*physical
	past   []instantHeld
	// lastBarrier has when DDL last met a first snapshot, before which instants need not be told.
	lastBarrier change.Micros
}

type instantHeld struct {
	at   change.Micros
	rows map[change.Name][]string
}

var modelNames = []string{"a_0", "a_1", "b", "c"}

func namesOf(table string) (logical, shard change.Name) {
	stem, _, _ := strings.Cut(table, "_")
	return change.Name{Database: "shop", Table: stem}, change.Name{Database: "shop", Table: table}
}

func (m *model) value(c change.Column) *string {
	choices := map[change.Type][]any{
		change.Int: {0, -1, 7}, change.BigInt: {0, 7, int64(1) << 40}, change.VarChar: {"", "x", `"'\`, "é\x00"},
		change.Date: {"0000-00-00", "2027-02-30", "2027-01-04", "1000-01-01"}, change.Blob: {"", "ÿ\x00"},
		change.Decimal: {"1.5" + strings.Repeat("0", max(c.Scale-1, 0)), "-0." + strings.Repeat("1", c.Scale)},
	}[c.Type]
	if c.Nullable && m.random.IntN(4) == 0 {
		return nil
	}
	return texts(choices[m.random.IntN(len(choices))])[0]
}

func (m *model) column() change.Column {
	c := []change.Column{{Type: change.Int}, {Type: change.VarChar}, {Type: change.Date}, {Type: change.Blob}, {Type: change.Decimal, Length: 9, Scale: 1}}[m.random.IntN(5)]
	c.Nullable = m.random.IntN(2) == 0
	return c
}

// freeName reuses names, so that shards disagree on a column's type and a dropped column comes back.
func (m *model) freeName(columns []change.Column) string {
	for {
		if name := []string{"x", "y", "_sign", "a`b.c", "key", "_tidemark_0", "it's"}[m.random.IntN(7)]; indexOf(columns, name) < 0 {
			return name
		}
	}
}

func (m *model) newRow(p *physical) []*string {
	row := texts(m.random.IntN(8))
	for _, c := range p.Columns[1:] {
		row = append(row, m.value(c))
	}
	return row
}

func (m *model) newTable(name string) *physical {
	def := keyed(name)
	def.Name, def.Shard = namesOf(name)
	for range 1 + m.random.IntN(2) {
		c := m.column()
		c.Name = m.freeName(def.Columns)
		def.Columns = append(def.Columns, c)
	}
	if m.random.IntN(4) == 0 {
		def.Key = nil
	}
	m.tables[name] = &physical{Table: m.define(def)}
	return m.tables[name]
}

func (p *physical) find(row []*string) int {
	return slices.IndexFunc(p.rows, func(other []*string) bool { return len(p.Key) > 0 && *other[0] == *row[0] })
}

func (m *model) write(p *physical) {
	row := m.newRow(p)
	if len(p.Key) == 0 && len(p.rows) > 0 && m.random.IntN(2) == 0 {
		row = p.rows[m.random.IntN(len(p.rows))]
	}
	i := p.find(row)
	if len(p.Key) == 0 && len(p.rows) > 0 && m.random.IntN(2) == 0 {
		i = m.random.IntN(len(p.rows))
	}
	switch dice := m.random.IntN(5); {
	case i < 0:
		m.row(change.Insert, p.Table, nil, row)
		p.rows = append(p.rows, row)
	case dice < 2:
		m.row(change.Delete, p.Table, p.rows[i], nil)
		p.rows = slices.Delete(p.rows, i, i+1)
	case dice == 2 && p.snapshot == nil:
		logged := slices.Repeat([]*string{absent}, len(row))
		changed, column := slices.Clone(p.rows[i]), len(row)-1
		logged[column], changed[column] = row[column], row[column]
		m.row(change.Update, p.Table, p.rows[i], logged)
		p.rows[i] = changed
	case dice == 3 && len(p.Key) > 0:
		m.row(change.Snapshot, p.Table, nil, p.rows[i])
	default:
		m.row(change.Update, p.Table, p.rows[i], row)
		p.rows[i] = row
	}
}

func (m *model) readChunk(p *physical) {
	for _, row := range p.rows {
		if p.unread[*row[0]] && m.random.IntN(2) == 0 {
			m.row(change.Snapshot, p.Table, nil, row)
			delete(p.unread, *row[0])
		}
	}
	if !slices.ContainsFunc(p.rows, func(row []*string) bool { return p.unread[*row[0]] }) {
		p.snapshot(p.Table)
		p.snapshot = nil
	}
}

func kept(columns []change.Column) (effects []change.ColumnEffect) {
	for _, c := range columns {
		effects = append(effects, change.ColumnEffect{Was: c.Name})
	}
	return effects
}

func (m *model) alter(p *physical) {
	def, effects := p.Definition, kept(p.Columns)
	def.Columns = slices.Clone(def.Columns)
	i := 1 + m.random.IntN(len(def.Columns)-1)
	c, edit := &def.Columns[i], func(row []*string) []*string { return row }
	switch dice := m.random.IntN(4); {
	case dice == 0 && len(def.Columns) > 2:
		def.Columns, effects = slices.Delete(def.Columns, i, i+1), slices.Delete(effects, i, i+1)
		edit = func(row []*string) []*string { return slices.Delete(row, i, i+1) }
	case dice == 1 && c.Type == change.Int:
		c.Type = change.BigInt
	case dice == 1 && c.Type == change.Decimal:
		c.Length, c.Scale = c.Length+1, c.Scale+1
		edit = func(row []*string) []*string {
			if row[i] != nil {
				row[i] = new(*row[i] + "0")
			}
			return row
		}
	case dice == 2 || len(def.Columns) > 4:
		c.Name = m.freeName(def.Columns)
	default:
		added := m.column()
		added.Name = m.freeName(def.Columns)
		fill := m.value(added)
		def.Columns, effects = slices.Insert(def.Columns, i, added), slices.Insert(effects, i, change.ColumnEffect{Fill: fill})
		edit = func(row []*string) []*string { return slices.Insert(row, i, fill) }
	}
	for n, row := range p.rows {
		p.rows[n] = edit(slices.Clone(row))
	}
	p.Table = m.define(def)
	m.notice(change.DDL, def.Name, def.Shard, &change.Effect{From: &change.Names{Name: def.Name, Shard: def.Shard}, Table: &def, Columns: effects, KeepsKey: true})
}

// swap is a plain rename if the other name has no table.
func (m *model) swap(one, other string) {
	m.tables[one], m.tables[other] = m.tables[other], m.tables[one]
	for _, name := range []string{one, other} {
		logical, shard := namesOf(name)
		effect, p := &change.Effect{Gone: true}, m.tables[name]
		if p != nil {
			def := p.Definition
			def.Name, def.Shard = logical, shard
			effect = &change.Effect{From: &change.Names{Name: p.Name, Shard: p.Shard}, Table: &def, Columns: kept(def.Columns), KeepsKey: true}
			p.Table = m.define(def)
		}
		m.notice(change.DDL, logical, shard, effect)
	}
}

func (m *model) transaction() {
	at, name, other := m.begin(), modelNames[m.random.IntN(len(modelNames))], modelNames[m.random.IntN(len(modelNames))]
	switch p, dice := m.tables[name], m.random.IntN(24); {
	case p == nil:
		p = m.newTable(name)
		m.notice(change.DDL, p.Name, p.Shard, &change.Effect{Empty: true, Table: &p.Definition})
	case dice < 3:
		if m.alter(p); p.snapshot != nil {
			m.lastBarrier = at
		}
	case dice < 10 && p.snapshot != nil:
		m.readChunk(p)
	case dice == 3:
		m.notice(change.Truncate, p.Name, p.Shard, nil)
		p.rows = nil
	case dice == 4:
		m.notice(change.DDL, p.Name, p.Shard, &change.Effect{Gone: true})
		m.tables[name] = nil
	case dice < 7 && other != name && (m.tables[other] == nil || m.tables[other].snapshot == nil):
		m.swap(name, other)
	default:
		for range 1 + m.random.IntN(8) {
			m.write(p)
		}
	}
	held := instantHeld{at, map[change.Name][]string{}}
	for _, p := range m.tables {
		if p != nil {
			held.rows[p.Name] = append(held.rows[p.Name], "") // it exists
			for _, row := range p.rows {
				held.rows[p.Name] = append(held.rows[p.Name], spellRow(p.Shard, p.Columns, row))
			}
		}
	}
	m.past = append(m.past, held)
}

// spellRow leaves out NULL, which is also what a shard has in another's column.
func spellRow(shard change.Name, columns []change.Column, values []*string) string {
	var cells []string
	for i, c := range columns {
		if values[i] != nil {
			cells = append(cells, fmt.Sprintf("%s=%q", c.Name, *values[i]))
		}
	}
	return shard.Table + " " + strings.Join(slices.Sorted(slices.Values(cells)), " ")
}

func sortedRows(rows []string) string {
	return strings.TrimSpace(strings.Join(slices.Sorted(slices.Values(rows)), "\n"))
}

// rowsAt returns a table at an instant, as the model spells it.
func (s *stream) rowsAt(table Table, at change.Micros, keys ...string) string {
	s.t.Helper()
	var rows []string
	past := table.At(at)
	must(s.t, s.store.PastRows(s.t.Context(), past, keys, func(r *PastRow) error {
		rows = append(rows, spellRow(r.Shard, past.Columns, r.Values))
		return nil
	}))
	return sortedRows(rows)
}

func (s *stream) currentRows(table Table, filter Filter) string {
	s.t.Helper()
	var rows []string
	for _, shard := range table.Shards {
		must(s.t, s.store.Rows(s.t.Context(), table, shard, filter, func(r *Row) error {
			rows = append(rows, spellRow(shard.Name, shard.Definition.Columns, r.Values))
			return nil
		}))
	}
	return sortedRows(rows)
}

// expectExactLog checks that the changelog and the open versions both add up to the table.
func (s *stream) expectExactLog(t Table) {
	s.t.Helper()
	row := "_source, _shard_table, toString(tuple(" + listOf(t.Columns, func(_ int, c change.Column) string { return t.Column(c.Name) }) + ", _unfit)) AS whole"
	for _, other := range []string{"_sign FROM " + t.Changes(), "1 FROM " + t.Versions() + " WHERE _valid_to IS NULL"} {
		s.expect("SELECT _source, _shard_table, whole, sum(times) AS extra FROM (SELECT "+row+", -1 AS times FROM "+t.Current()+" UNION ALL SELECT "+row+", "+other+
			") GROUP BY ALL HAVING extra != 0", "")
	}
}

// A keeper dies at random with its work unsaved, while one that it had replaced goes
// on writing, each with the ledger cut in its own way. History has some blocks twice.
func TestRandomStreamsSurviveCrashesAndRivals(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*modelSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m := &model{stream: newStream(t), random: rand.New(rand.NewPCG(seed, 5)), tables: map[string]*physical{}}
			m.fill()
			m.applyBadly()
			m.check()
		})
	}
}

func (m *model) fill() {
	old := m.newTable("b")
	def := old.Definition
	def.Key = []int{0}
	old.Table, old.unread = m.define(def), map[string]bool{}
	for range 12 {
		if row := m.newRow(old); old.find(row) < 0 {
			old.rows, old.unread[*row[0]] = append(old.rows, row), true
		}
	}
	old.snapshot = m.beginSnapshot(old.Table)
	for n := 0; n < 60 || old.snapshot != nil; n++ {
		if m.transaction(); m.random.IntN(3) == 0 {
			m.publish()
		}
		if m.random.IntN(20) == 0 {
			must(m.t, m.history.Insert(m.t.Context(), m.block))
		}
	}
	m.publish()
	m.load()
}

func (m *model) applyBadly() {
	var rival *running
	for upTo := 0; upTo < len(m.entries); {
		upTo = min(len(m.entries), upTo+1+m.random.IntN(12))
		k := m.keep(Config{})
		k.follow(m.stream, upTo)
		if rival != nil {
			rival.follow(m.stream, min(len(m.entries), upTo+m.random.IntN(3)))
			rival.dispatch(rival.ctx)
		}
		switch m.random.IntN(3) {
		case 0:
			brief, cancel := context.WithTimeout(k.ctx, time.Duration(m.random.IntN(400))*time.Millisecond)
			k.dispatch(brief)
			k.Wait()
			cancel()
		case 1:
			k.until(isIdle)
		default:
			if rival != nil {
				rival.stop()
			}
			rival = &k
			k.dispatch(k.ctx)
			continue
		}
		k.stop()
	}
	k := m.keep(Config{})
	k.follow(m.stream, len(m.entries))
	k.until(isIdle)
	if rival != nil {
		rival.Wait()
	}
	k.inspect()
}

// inspect has the views checked now, and waits for what follows.
func (k running) inspect() {
	k.nextInspection = time.Time{}
	must(k.t, k.Step(k.ctx))
	k.Wait()
	must(k.t, k.Step(k.ctx))
}

func (m *model) check() {
	tables, err := m.store.Tables(m.t.Context())
	must(m.t, err)
	final := m.past[len(m.past)-1].rows
	if len(tables) < len(final) {
		m.t.Fatalf("there are %d mirrors of %v", len(tables), slices.Collect(maps.Keys(final)))
	}
	for _, listed := range tables {
		table := m.table(listed.Name)
		if got, want := m.currentRows(table, Filter{}), sortedRows(final[table.Name]); got != want {
			m.t.Errorf("%s has\n%s\nwant\n%s", table.Name, got, want)
		}
		m.expectExactLog(table)
		for n, held := range m.past {
			refusal, want := cmp.Or(table.Check(held.at), new(Refusal)), held.rows[table.Name]
			switch {
			case want == nil && refusal.Code == Absent, refusal.Code == Unproved && table.Name.Table == "b" && held.at < m.lastBarrier:
			case want == nil || refusal.Code != "":
				m.t.Errorf("%s after transaction %d, with %d rows: the refusal is %q", table.Name, n+1, len(want)-1, refusal)
			case n > 0 && slices.Equal(want, m.past[n-1].rows[table.Name]) && n%4 != 0:
			default:
				if got := m.rowsAt(table, held.at); got != sortedRows(want) {
					m.t.Fatalf("%s after transaction %d had\n%s\nwant\n%s", table.Name, n+1, got, sortedRows(want))
				}
			}
		}
	}
}
