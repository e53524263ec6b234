package catalog

import (
	"cmp"
	"slices"
)

// indexDraft is an index as a statement defines it.
type indexDraft struct {
	index
	conditional bool
	// withoutOverlaps says that the columns of the table's period end the index.
	withoutOverlaps bool
}

// keyDraft is a foreign key as a statement defines it.
type keyDraft struct {
	foreignKey
	conditional bool
}

// constraint reads an index, a key, a check or a period, if one comes next.
func (p *parser) constraint(e *edit) bool {
	var name string
	var conditional bool
	if p.Accept("CONSTRAINT") {
		if conditional = p.ifNotExists(); !p.Is("PRIMARY", "UNIQUE", "FOREIGN", "CHECK") {
			name = p.name()
		}
	}
	x := indexDraft{index: index{Name: name}, conditional: conditional}
	switch {
	case p.Accept("CHECK"):
		e.restrictsRows = true
		p.skipItem()
		return true
	case p.AcceptPhrase("FOREIGN", "KEY"):
		p.foreignKey(e, name)
		return true
	case p.period(e):
		return true
	case p.AcceptPhrase("PRIMARY", "KEY"):
		x.Kind = primary
	case p.Accept("UNIQUE"):
		x.Kind = unique
		p.Accept("INDEX", "KEY")
	case p.Accept("FULLTEXT", "SPATIAL"):
		p.Accept("INDEX", "KEY")
	case !p.Accept("INDEX", "KEY") && !p.AcceptPhrase("VECTOR", "INDEX") && !p.AcceptPhrase("VECTOR", "KEY"):
		return false
	}
	p.indexName(&x)
	p.indexParts(&x)
	e.indexes = append(e.indexes, x)
	return true
}

func (p *parser) period(e *edit) bool {
	if !p.AcceptPhrase("PERIOD", "FOR") && !p.AcceptPhrase("PERIOD", "IF", "NOT", "EXISTS", "FOR") {
		return false
	}
	ofSystem := p.Is("SYSTEM_TIME")
	p.name()
	if columns := p.nameList(); !ofSystem {
		e.period = columns
	}
	return true
}

func (p *parser) indexName(x *indexDraft) {
	if x.conditional = p.ifNotExists() || x.conditional; !p.Is("(", "USING") {
		x.Name = p.name()
	}
	p.indexType(x)
}

func (p *parser) indexType(x *indexDraft) bool {
	if !p.Accept("USING", "TYPE") {
		return false
	}
	x.Hash = p.Is("HASH")
	p.Advance()
	return true
}

// indexParts reads the rest of an index, from its list of columns on.
func (p *parser) indexParts(x *indexDraft) {
	p.list(func() {
		var one part
		if p.Is("(") {
			p.skipGroup()
		} else if one.Column = p.name(); p.Accept("(") {
			one.Prefix = p.number()
			p.expect(")")
		}
		if p.Accept("ASC", "DESC"); p.AcceptPhrase("WITHOUT", "OVERLAPS") && x.Parts != nil {
			x.withoutOverlaps = true
		} else {
			x.Parts = append(x.Parts, one)
		}
	})
	for !p.atItemEnd() && !p.Is("PARTITION", "REMOVE") {
		if !p.indexType(x) {
			p.Advance()
		}
	}
}

func (p *parser) foreignKey(e *edit, constraint string) {
	conditional, indexName := p.ifNotExists(), ""
	if !p.Is("(") {
		indexName = p.name()
	}
	key := foreignKey{Name: constraint, Columns: p.nameList()}
	if p.dialect.MariaDB {
		key.Name = cmp.Or(constraint, indexName)
	}
	e.addForeignKey(keyDraft{p.references(key), conditional}, indexName)
}

// addForeignKey also adds the index that the server makes if no other will do.
// Servers differ in which of two names they give it.
func (e *edit) addForeignKey(key keyDraft, indexName string) {
	e.keys = append(e.keys, key)
	for _, name := range slices.Compact([]string{cmp.Or(key.Name, indexName), cmp.Or(indexName, key.Name)}) {
		e.indexes = append(e.indexes, indexDraft{index: key.impliedIndex(name)})
	}
}

func (p *parser) references(key foreignKey) foreignKey {
	p.expect("REFERENCES")
	key.Parent = p.tableName(p.table.Database)
	if p.Is("(") {
		key.ParentColumns = p.nameList()
	} else if p.dialect.MariaDB {
		key.ParentColumns = key.Columns
	}
	if p.Accept("MATCH") {
		p.Advance()
	}
	for {
		var rule *rule
		switch {
		case p.AcceptPhrase("ON", "DELETE"):
			rule = &key.OnDelete
		case p.AcceptPhrase("ON", "UPDATE"):
			rule = &key.OnUpdate
		default:
			return key
		}
		switch {
		case p.Accept("CASCADE"):
			*rule = cascade
		case p.AcceptPhrase("SET", "NULL"):
			*rule = setNull
		case !p.Accept("RESTRICT") && !p.AcceptPhrase("NO", "ACTION") && !p.AcceptPhrase("SET", "DEFAULT"):
			p.unexpected()
		}
	}
}
