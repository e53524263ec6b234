package statement

func (p *parser) dml() Kind {
	switch {
	case p.accept("INSERT", "REPLACE"):
		p.skipAll("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO")
		p.addTable()
	case p.accept("UPDATE"):
		p.skipAll("LOW_PRIORITY", "IGNORE")
		p.addOnlyTable("SET")
	case p.accept("DELETE"):
		p.skipAll("LOW_PRIORITY", "QUICK", "IGNORE")
		if p.accept("FROM") {
			p.addOnlyTable("WHERE", "ORDER", "LIMIT", "PARTITION", "RETURNING", ";")
		}
	case p.accept("LOAD"):
		if !p.is("DATA", "XML") {
			return Unknown
		}
		if p.skipPast("INTO", "TABLE") {
			p.addTable()
		}
	default:
		return kindIf(p.is("WITH", "SELECT", "DO", "CALL", "("), DML)
	}
	return DML
}

// addOnlyTable adds a table if one of the keywords follows it or its alias. In
// a join any of the tables may change, and the first name may be only an alias.
func (p *parser) addOnlyTable(keywords ...string) {
	name, ok := p.table()
	complete := func() bool { return p.kind == endOfText || p.is(keywords...) }
	if !complete() && !p.is("USING") {
		p.accept("AS")
		p.identifier()
	}
	if ok && complete() {
		p.add(name)
	}
}
