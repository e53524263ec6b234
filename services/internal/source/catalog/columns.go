package catalog

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// columnDraft is a column as a statement defines it, before its table's defaults apply.
type columnDraft struct {
	column
	labels []label
	// replaces names the column that CHANGE or MODIFY redefines.
	replaces string
	// conditional marks IF NOT EXISTS on a new column, and IF EXISTS on another.
	conditional bool
	first       bool
	after       string
	saidNull    bool
	// initial is what follows DEFAULT.
	initial literal
	// versioned marks WITH SYSTEM VERSIONING, which on any column applies to the table.
	versioned bool
}

var numericTypes = []change.Type{
	change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Decimal, change.Float, change.Double,
}

// column reads a definition after its name, and adds it and its keys to an edit.
func (p *parser) column(e *edit, c columnDraft) {
	c.Nullable = true
	var keys inlineKeys
	if p.dataType(&c) == "serial" {
		c.Nullable, c.AutoIncrement, keys.unique = false, true, true
	}
	for !p.atItemEnd() && !p.Is("PARTITION", "REMOVE") {
		e.restrictsRows = e.restrictsRows || p.Is("CHECK", "CONSTRAINT", "SRID")
		if !p.typeAttribute(&c) && !p.keyAttribute(e, &c, &keys) && !p.columnAttribute(&c) && !p.skipAttribute() {
			p.unexpected()
		}
	}
	c.Unsigned = c.Unsigned && slices.Contains(numericTypes, c.Type)
	if c.Type == change.Timestamp && !c.saidNull && (!c.Generated || !p.dialect.MariaDB) && p.dialect.implicitTimestamps(p.session) {
		c.Nullable = false
	}
	own := indexDraft{index: index{Parts: []part{{Column: c.Name}}}, conditional: c.conditional}
	if keys.primary {
		own.Kind = primary
		e.indexes = append(e.indexes, own)
	}
	if keys.unique && (!keys.primary || !p.dialect.MariaDB) {
		own.Kind = unique
		e.indexes = append(e.indexes, own)
	}
	e.columns = append(e.columns, c)
}

func (d Dialect) implicitTimestamps(session binlog.Session) bool {
	return session.ExplicitTimestamps == binlog.Off || d.MariaDB && session.ExplicitTimestamps != binlog.On
}

func (p *parser) typeAttribute(c *columnDraft) bool {
	switch {
	case p.Accept("UNSIGNED"):
		c.Unsigned = true
	case p.Accept("ZEROFILL"):
		c.Unsigned, c.Zerofill = true, true
	case p.Accept("ASCII"):
		c.Charset = "latin1"
	case p.Accept("UNICODE"):
		c.Charset = "ucs2"
	case p.Accept("BYTE"):
		c.Charset = binaryCharset
	case p.Is("COLLATE") && c.Charset != "":
		p.charsetClause(new(string))
	default:
		// BINARY after a type chooses only a collation.
		return p.Accept("SIGNED", "BINARY") || p.charsetClause(&c.Charset)
	}
	return true
}

type inlineKeys struct{ primary, unique bool }

func (p *parser) keyAttribute(e *edit, c *columnDraft, keys *inlineKeys) bool {
	constraint := ""
	if p.Accept("CONSTRAINT") && !p.Is("CHECK", "REFERENCES") {
		constraint = p.name()
	}
	switch {
	case p.AcceptPhrase("PRIMARY", "KEY"), p.Accept("KEY"):
		c.Nullable, keys.primary = false, true
	case p.Accept("UNIQUE"):
		p.Accept("KEY")
		keys.unique = true
	case p.AcceptPhrase("SERIAL", "DEFAULT", "VALUE"):
		c.Nullable, c.AutoIncrement, keys.unique = false, true, true
	case p.Is("REFERENCES"):
		key := p.references(foreignKey{Name: constraint, Columns: []string{c.Name}})
		if !p.dialect.IgnoresInlineReferences {
			e.addForeignKey(keyDraft{key, c.conditional}, "")
		}
	default:
		return false
	}
	return true
}

func (p *parser) columnAttribute(c *columnDraft) bool {
	switch {
	case p.AcceptPhrase("NOT", "NULL"):
		c.Nullable = false
		p.Accept("ENABLE")
	case p.Accept("AUTO_INCREMENT"):
		// A later NULL undoes this, and MySQL then shows neither that nor NOT NULL.
		c.Nullable, c.AutoIncrement = c.Nullable && p.live, true
	case p.Accept("NULL"):
		c.Nullable, c.saidNull = true, true
	case p.Accept("DEFAULT"):
		expression := p.Lexer
		if repeated, value := c.initial.kind != none, p.defaultValue(); repeated {
			c.initial = literal{kind: computed} // the last does not always win
		} else {
			c.initial = value
		}
		if c.initial.kind == computed {
			c.Inputs = append(c.Inputs, p.namesSince(expression)...)
		}
	case p.Accept("INVISIBLE"):
		c.Invisible = true
	case p.Accept("VISIBLE"):
		c.Invisible = false
	case p.AcceptPhrase("GENERATED", "ALWAYS", "AS"), p.Accept("AS"):
		if p.Accept("ROW") {
			c.Nullable, c.RowEnd, c.initial = false, p.Is("END"), literal{kind: computed}
			p.expect("START", "END")
			break
		}
		c.Inputs = p.namesInGroup()
		p.Accept("VIRTUAL")
		c.Generated, c.Virtual = true, !p.Accept("STORED", "PERSISTENT")
	case p.AcceptPhrase("WITH", "SYSTEM", "VERSIONING"):
		c.versioned = true
	case p.Accept("FIRST"):
		c.first = true
	case p.Accept("AFTER"):
		c.after = p.name()
	default:
		return false
	}
	return true
}

// skipAttribute passes one that the log does not show.
func (p *parser) skipAttribute() bool {
	switch {
	case p.Accept("COMMENT", "COLUMN_FORMAT", "STORAGE", "SRID", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"),
		p.AcceptPhrase("ON", "UPDATE"):
		p.Accept("=")
		p.skipValue()
	case p.Accept("CHECK"):
		p.skipGroup()
	default:
		return p.skipAssignment() || p.Accept("ENFORCED", "COMPRESSED") || p.AcceptPhrase("NOT", "ENFORCED") ||
			p.AcceptPhrase("NOT", "SECONDARY") || p.AcceptPhrase("WITHOUT", "SYSTEM", "VERSIONING")
	}
	return true
}

// define completes a column with its table's character set, or the one that
// the same statement converts the table to.
func (s *scope) define(draft *columnDraft, tableCharset string, converted bool) (c column, err error) {
	c = draft.column
	if !isString(c.Type) && !isLabelled(c.Type) {
		c.Charset = ""
		return c, nil
	}
	if c.Charset == inherited || converted && c.Charset != binaryCharset {
		c.Charset = ""
	}
	c.Charset = cmp.Or(c.Charset, tableCharset)
	switch {
	case isLabelled(c.Type):
		c.Labels, err = s.labels(draft, c.Charset)
	case c.Type == change.VarChar, c.Type == change.Text && c.Length > 0:
		err = s.dialect.fit(&c, c.Length)
	}
	if converted && draft.replaces != "" && isText(c.Type) && !s.dialect.MariaDB {
		err = errors.New("MySQL may give it another size than the stated one, as the table is converted too")
	}
	return c, err
}
