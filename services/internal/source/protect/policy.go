package protect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Policy is a source's rules, with the names that DDL has since given their
// columns. A name that has been protected stays so for as long as its rule does,
// so following a statement twice, or early, can only protect more. It is for one goroutine.
type Policy struct {
	rules        []*Rule
	lifted, gone []Pattern
	key          *Key
	keyID        string
	acceptKey    string
	shards       change.Shards

	// tables are by their names in lower case.
	tables map[change.Name]*memory
	// unannounced are the tables whose consumers have yet to hear that the rules changed.
	unannounced []Announcement
	unsaved     bool
}

// memory is what is kept of a table that has protected columns. Names are in lower case.
type memory struct {
	Heirs []heir `json:"heirs,omitempty"`
	// Protected and Clear are its columns when it was last published, and Departed
	// those that DDL has since dropped or renamed.
	Protected []string `json:"protected,omitempty"`
	Clear     []string `json:"clear,omitempty"`
	Departed  []string `json:"departed,omitempty"`
	// Absent says that DDL has since dropped or renamed the table.
	Absent bool `json:"absent,omitempty"`
}

// heir is a rule that has come to a table which it does not name, or to a column.
type heir struct {
	Rule string `json:"rule"`
	// Column is empty for all that the rule's own pattern names.
	Column string `json:"column,omitempty"`
}

// New returns a policy that has seen no DDL.
func New(cfg Config, shards change.Shards) (*Policy, error) {
	p, err := parse(cfg)
	if err != nil {
		return nil, err
	}
	p.shards = shards
	return p, cfg.CheckKey()
}

func parse(cfg Config) (p *Policy, err error) {
	p = &Policy{key: cfg.Key, keyID: cfg.Key.ID(), acceptKey: cfg.AcceptKey, tables: map[change.Name]*memory{}}
	if p.rules, err = cfg.rules(); err != nil {
		return nil, err
	}
	if p.lifted, err = parsePatterns("lift-rule", cfg.Lifted); err != nil {
		return nil, err
	}
	for _, lifted := range p.lifted {
		if r := findRule(p.rules, lifted.id()); r != nil {
			return nil, fmt.Errorf("%s is in both %s and lift-rule: keep one", r.text, flagOf[r.Protection])
		}
	}
	p.gone, err = parsePatterns("column-gone", cfg.Gone)
	return p, err
}

// Active reports whether there is any rule. It is false for nil.
func (p *Policy) Active() bool { return p != nil && len(p.rules) > 0 }

// Rules returns them all.
func (p *Policy) Rules() []*Rule { return p.rules }

// Key returns nil unless there are rules and a key.
func (p *Policy) Key() *Key {
	if !p.Active() {
		return nil
	}
	return p.key
}

// TableRules is how a table's columns are protected at one place in the log. It
// is immutable, and the zero value protects nothing.
type TableRules struct {
	claims []claim
	key    *Key
	keyID  string
}

// claim is a rule's hold on the columns of one table.
type claim struct {
	*Rule
	// only is as an heir's Column.
	only      string
	inherited bool
}

func (c claim) covers(column string) bool {
	if c.only != "" {
		return c.only == strings.ToLower(column)
	}
	return c.column(column)
}

// rank puts first the rule that is most exact, then one that names the column as
// it is now, and then the strongest.
func (c claim) rank() int {
	rank := 2 * c.exactness
	if !c.inherited {
		rank++
	}
	return rank*len(strength) + strength[c.Protection]
}

// Any reports whether the table may have protected columns.
func (t TableRules) Any() bool { return len(t.claims) > 0 }

// Of returns a column's protection, which is empty for none.
func (t TableRules) Of(column string) (protection change.Protection) {
	best := 0
	for _, c := range t.claims {
		if c.rank() > best && c.covers(column) {
			best, protection = c.rank(), c.Protection
		}
	}
	return protection
}

// Differs reports whether any of some columns is published otherwise under other rules.
func (t TableRules) Differs(other TableRules, columns []string) bool {
	return slices.ContainsFunc(columns, func(column string) bool { return !t.protectsLike(column, other, column) })
}

func (t TableRules) protectsLike(column string, other TableRules, otherColumn string) bool {
	protection := t.Of(column)
	return protection == other.Of(otherColumn) && (protection != change.Hashed || t.keyID == other.keyID)
}

// Guard protects a definition of the table.
func (t TableRules) Guard(bare *change.Table) (*Guard, error) {
	if !t.Any() {
		return &Guard{Table: bare}, nil
	}
	return NewGuard(bare, t.Of, t.key)
}

// For returns the rules of a physical table. The helper tables of an online schema
// change have those of their original.
func (p *Policy) For(table change.Name) TableRules {
	if !p.Active() || table.Table == "" {
		return TableRules{}
	}
	t := TableRules{key: p.key, keyID: p.keyID}
	for _, name := range append(originalsOf(table), table) {
		for _, r := range p.rules {
			if r.namesTable(name, p.shards) {
				t.claims = append(t.claims, claim{Rule: r})
			}
		}
		if m := p.tables[lowered(name)]; m != nil {
			for _, h := range m.Heirs {
				t.claims = append(t.claims, claim{findRule(p.rules, h.Rule), h.Column, true})
			}
		}
	}
	return t
}

// originalsOf returns the tables that a helper table may stand for: their own
// leading underscores look like the tool's.
func originalsOf(helper change.Name) (names []change.Name) {
	original, role := change.ShadowOf(helper)
	if role != change.ShadowCopy && role != change.ShadowOld {
		return nil
	}
	for ; !strings.HasPrefix(helper.Table[1:], original.Table); original.Table = "_" + original.Table {
		names = append(names, original)
	}
	return append(names, original)
}

func (p *Policy) remember(table change.Name) *memory {
	m := p.tables[lowered(table)]
	if m == nil {
		m = new(memory)
		p.tables[lowered(table)] = m
	}
	p.unsaved = true
	return m
}

// bequeath gives a rule a column of a table, or with none all that its pattern names there.
func (p *Policy) bequeath(r *Rule, table change.Name, column string) (added bool) {
	if slices.ContainsFunc(p.For(table).claims, func(c claim) bool {
		return c.Rule == r && (c.only == column || column != "" && c.covers(column))
	}) {
		return false
	}
	m := p.remember(table)
	m.Heirs = append(m.Heirs, heir{r.id(), strings.ToLower(column)})
	return true
}

// passColumn protects a column as another is.
func (p *Policy) passColumn(from TableRules, column string, to change.Name, as string) (added bool) {
	for _, c := range from.claims {
		if c.covers(column) {
			added = p.bequeath(c.Rule, to, as) || added
		}
	}
	return added
}

// passTable protects a table's columns as another's are.
func (p *Policy) passTable(from TableRules, to change.Name) {
	for _, c := range from.claims {
		p.bequeath(c.Rule, to, c.only)
	}
}

// Derive protects the columns whose values MySQL computes from protected ones.
// inputs has the columns that each such column is computed from.
func (p *Policy) Derive(table change.Name, inputs map[string][]string) {
	for again := true; again; {
		again = false
		for column, others := range inputs {
			for _, input := range others {
				again = p.passColumn(p.For(table), input, table, column) || again
			}
		}
	}
}
