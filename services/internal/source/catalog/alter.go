package catalog

import "strings"

// alterClause reads a clause of ALTER TABLE, unless it is an option of the table.
func (p *parser) alterClause(e *edit) bool {
	switch {
	case p.partitionClause(e):
	case p.Accept("ADD"):
		p.addClause(e)
	case p.Accept("DROP"):
		p.dropClause(e)
	case p.Is("CHANGE", "MODIFY"):
		renames := p.Is("CHANGE")
		p.Advance()
		p.Accept("COLUMN")
		c := columnDraft{conditional: p.ifExists()}
		c.replaces = p.columnName()
		if c.Name = c.replaces; renames {
			c.Name = p.columnName()
		}
		p.column(e, c)
	case p.Accept("ALTER"):
		p.alterColumn(e)
	case p.AcceptPhrase("RENAME", "COLUMN"):
		e.renamedColumns = append(e.renamedColumns, p.renaming())
	case p.AcceptPhrase("RENAME", "INDEX"), p.AcceptPhrase("RENAME", "KEY"):
		e.renamedIndexes = append(e.renamedIndexes, p.renaming())
	case p.Accept("RENAME"):
		p.Accept("TO", "AS", "=")
		p.tableName("") // the classifier has it
	case p.AcceptPhrase("CONVERT", "TO"):
		if !p.charsetClause(&e.conversion) {
			p.unexpected()
		}
		p.charsetClause(&e.conversion)
	case p.AcceptPhrase("ORDER", "BY"):
		e.asksForCopy = true
		for more := true; more; more = p.Accept(",") {
			p.columnName()
			p.Accept("ASC", "DESC")
		}
	case p.Accept("DISABLE", "ENABLE"):
		p.expect("KEYS")
	default:
		return p.Accept("FORCE", "SECONDARY_LOAD", "SECONDARY_UNLOAD") || p.AcceptPhrase("WITH", "VALIDATION") ||
			p.AcceptPhrase("WITHOUT", "VALIDATION")
	}
	return true
}

// partitionClause passes a clause on partitions or a tablespace, which ends the statement.
func (p *parser) partitionClause(e *edit) bool {
	ahead := p.Lexer
	verb := ahead.Accept("ADD", "DROP", "DISCARD", "IMPORT", "TRUNCATE", "COALESCE", "REORGANIZE", "EXCHANGE", "ANALYZE", "CHECK",
		"OPTIMIZE", "REBUILD", "REPAIR", "CONVERT")
	if !verb || !ahead.Is("PARTITION", "TABLE") && !p.Is("DISCARD", "IMPORT") {
		return false
	}
	e.keepsOthers = p.Is("EXCHANGE")
	p.skipRest()
	return true
}

func (p *parser) addClause(e *edit) {
	if p.AcceptPhrase("SYSTEM", "VERSIONING") {
		e.addsVersioning = true
		return
	}
	p.Accept("COLUMN")
	if conditional := p.ifNotExists(); p.Is("(") {
		p.list(func() { p.element(e, conditional) })
	} else {
		p.element(e, conditional)
	}
}

func (p *parser) dropClause(e *edit) {
	switch {
	case p.AcceptPhrase("PRIMARY", "KEY"):
		e.droppedIndexes = append(e.droppedIndexes, target{name: primaryName})
	case p.Accept("INDEX", "KEY"):
		e.droppedIndexes = append(e.droppedIndexes, p.target())
	case p.AcceptPhrase("FOREIGN", "KEY"):
		e.droppedKeys = append(e.droppedKeys, p.target())
	case p.Accept("CONSTRAINT"):
		// It may be a check, and those are not followed.
		e.droppedConstraints = append(e.droppedConstraints, target{p.target().name, true})
	case p.Accept("CHECK"):
		p.name()
	case p.AcceptPhrase("SYSTEM", "VERSIONING"):
		e.dropsVersioning = true
	case p.AcceptPhrase("PERIOD", "FOR"):
		e.dropsPeriod = !p.Is("SYSTEM_TIME")
		p.name()
	default:
		p.Accept("COLUMN")
		e.droppedColumns = append(e.droppedColumns, p.target())
		p.Accept("RESTRICT", "CASCADE")
	}
}

// alterColumn reads the clause ALTER, of which only a column's visibility changes the definition.
func (p *parser) alterColumn(e *edit) {
	if p.Accept("INDEX", "KEY", "CHECK", "CONSTRAINT") {
		e.restrictsRows = true
		p.skipItem()
		return
	}
	p.Accept("COLUMN")
	switch column := p.target(); {
	case p.AcceptPhrase("SET", "INVISIBLE"):
		e.hiddenColumns = append(e.hiddenColumns, column)
	case p.AcceptPhrase("SET", "VISIBLE"):
		e.shownColumns = append(e.shownColumns, column)
	case p.AcceptPhrase("SET", "DEFAULT"):
		e.redefaulted = append(e.redefaulted, column)
		expression := p.Lexer
		p.skipValue()
		e.defaultInputs[strings.ToLower(column.name)] = p.namesSince(expression)
	case p.AcceptPhrase("DROP", "DEFAULT"):
		e.redefaulted = append(e.redefaulted, column)
	default:
		p.unexpected()
	}
}

func (p *parser) target() target {
	conditional := p.ifExists()
	return target{p.columnName(), conditional}
}

func (p *parser) renaming() renaming {
	from := p.target()
	p.expect("TO")
	return renaming{from, p.name()}
}
