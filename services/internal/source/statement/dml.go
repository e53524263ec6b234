package statement

import "github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"

func (p *parser) dml() Kind {
	switch {
	case p.Accept("INSERT", "REPLACE"):
		p.SkipAll("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO")
		p.addTable()
	case p.Accept("UPDATE"):
		p.SkipAll("LOW_PRIORITY", "IGNORE")
		p.addOnlyTable("SET", "PARTITION", "FOR")
	case p.Accept("DELETE"):
		p.SkipAll("LOW_PRIORITY", "QUICK", "IGNORE", "HISTORY")
		if p.Accept("FROM") {
			p.addOnlyTable("WHERE", "ORDER", "LIMIT", "PARTITION", "RETURNING", "BEFORE", "FOR", ";")
		}
	case p.Accept("LOAD"):
		if !p.Is("DATA", "XML") {
			return Unknown
		}
		if p.SkipPast("INTO", "TABLE") {
			p.addTable()
		}
	default:
		return kindIf(p.Is("WITH", "SELECT", "DO", "CALL", "("), DML)
	}
	return DML
}

// addOnlyTable adds a table if one of the keywords follows it or its alias. In
// a join any of the tables may change, and the first name may be only an alias.
func (p *parser) addOnlyTable(keywords ...string) {
	name, ok := p.table()
	complete := func() bool { return p.Kind == lex.EndOfText || p.Is(keywords...) }
	if !complete() && !p.Is("USING") {
		p.Accept("AS")
		p.Identifier()
	}
	if ok && complete() {
		p.add(name)
	}
}
