package catalog

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// typeNames gives the type, and any default length or fixed character set, for
// each name of one word. Within the catalogue a binary type is the matching
// text type in the character set binary, as it is within the server.
var typeNames = func() map[string]change.Column {
	names := map[string]change.Column{}
	for synonyms, c := range map[string]*change.Column{
		"tinyint int1 bool boolean": {Type: change.TinyInt},
		"smallint int2":             {Type: change.SmallInt},
		"mediumint middleint int3":  {Type: change.MediumInt},
		"int integer int4":          {Type: change.Int},
		"bigint int8":               {Type: change.BigInt},
		"serial":                    {Type: change.BigInt, Unsigned: true},
		"decimal dec numeric fixed": {Type: change.Decimal, Length: 10},
		"float float4":              {Type: change.Float},
		"double float8 real":        {Type: change.Double},
		"bit":                       {Type: change.Bit, Length: 1},
		"year sql_tsi_year":         {Type: change.Year},
		"char character":            {Type: change.Char, Length: 1},
		"nchar":                     {Type: change.Char, Length: 1, Charset: "utf8mb3"},
		"varchar varcharacter":      {Type: change.VarChar},
		"nvarchar":                  {Type: change.VarChar, Charset: "utf8mb3"},
		"binary":                    {Type: change.Char, Length: 1, Charset: binaryCharset},
		"varbinary":                 {Type: change.VarChar, Charset: binaryCharset},
		"long":                      {Type: change.MediumText},
		"vector":                    {Type: change.Vector, Length: 2048},
		"geometrycollection":        {Type: "geomcollection"},
	} {
		for name := range strings.FieldsSeq(synonyms) {
			names[name] = *c
		}
	}
	for name := range strings.FieldsSeq("date time datetime timestamp enum set json geometry point linestring polygon " +
		"multipoint multilinestring multipolygon geomcollection uuid inet4 inet6") {
		names[name] = change.Column{Type: change.Type(name)}
	}
	for _, text := range textTypes {
		names[string(text)] = change.Column{Type: text}
		names[string(binaryTypes[text])] = change.Column{Type: text, Charset: binaryCharset}
	}
	return names
}()

// textTypes is in order of size: each has one more byte for its length.
var textTypes = []change.Type{change.TinyText, change.Text, change.MediumText, change.LongText}

var binaryTypes = map[change.Type]change.Type{
	change.Char: change.Binary, change.VarChar: change.VarBinary, change.TinyText: change.TinyBlob,
	change.Text: change.Blob, change.MediumText: change.MediumBlob, change.LongText: change.LongBlob,
}

var oracleNames = map[string]string{"varchar2": "varchar", "raw": "varbinary", "clob": "longtext", "date": "datetime"}

func isText(t change.Type) bool     { return slices.Contains(textTypes, t) }
func isString(t change.Type) bool   { return binaryTypes[t] != "" }
func isLabelled(t change.Type) bool { return t == change.Enum || t == change.Set }

// typeName passes a type's name, and returns its synonym of one word.
func (p *parser) typeName() string {
	mode := p.session.SQLMode
	if p.dialect.MariaDB {
		for schema, bits := range map[string]uint64{"MARIADB_SCHEMA": 0, "ORACLE_SCHEMA": modeOracle, "MAXDB_SCHEMA": modeMaxDB} {
			if p.AcceptPhrase(schema, ".") {
				mode = mode&^(modeOracle|modeMaxDB) | bits
			}
		}
	}
	national := p.Accept("NATIONAL")
	if p.Kind != lex.Word {
		p.unexpected()
	}
	name := strings.ToLower(string(p.Text))
	p.Advance()
	switch oracle := p.dialect.MariaDB && mode&modeOracle != 0; {
	case name == "double":
		p.Accept("PRECISION")
	case name == "real" && mode&modeRealAsFloat != 0:
		name = "float"
	case (name == "char" || name == "character") && p.Accept("VARYING"):
		name = "varchar"
	case name == "nchar" && p.Accept("VARYING", "VARCHAR", "VARCHARACTER"):
		name = "nvarchar"
	case name == "long" && p.Accept("VARBINARY"):
		name = "mediumblob"
	case name == "long":
		_ = p.Accept("VARCHAR", "VARCHARACTER") || p.AcceptPhrase("CHAR", "VARYING") || p.AcceptPhrase("CHARACTER", "VARYING")
	case name == "timestamp" && p.dialect.MariaDB && mode&modeMaxDB != 0:
		name = "datetime"
	case oracle && name == "number" && p.Is("("):
		name = "decimal"
	case oracle && name == "number":
		name = "double"
	case oracle && name == "blob" && !p.Is("("):
		name = "longblob"
	case oracle:
		name = cmp.Or(oracleNames[name], name)
	}
	if national {
		return "n" + string(typeNames[name].Type)
	}
	return name
}

// dataType reads a type's name and parameters, and returns the name.
func (p *parser) dataType(c *columnDraft) string {
	const floatBits = 24
	name := p.typeName()
	base, known := typeNames[name]
	if !known {
		p.fail("the type %.40q of column `%s` is unknown to this release", name, c.Name)
	}
	if base.Type == change.JSON && p.dialect.MariaDB {
		base = change.Column{Type: change.LongText, Charset: "utf8mb4"}
	}
	c.Type, c.Length, c.Unsigned, c.Charset = base.Type, base.Length, base.Unsigned, base.Charset
	if isLabelled(c.Type) {
		p.list(func() { c.labels = append(c.labels, p.label()) })
	}
	if !p.Is("(") {
		return name
	}
	var sizes []int
	p.list(func() { sizes = append(sizes, p.number()) })
	switch first := sizes[0]; c.Type {
	case change.Char, change.VarChar, change.Vector:
		c.Length = first
	case change.Text:
		if c.Length = first; !p.dialect.MariaDB {
			c.Length = max(first, 1) // to MariaDB, zero is no length at all
		}
	case change.Bit:
		c.Length = max(first, 1)
	case change.Decimal:
		c.Length = cmp.Or(first, c.Length)
		if len(sizes) > 1 {
			c.Scale = sizes[1]
		}
	case change.Float, change.Double:
		if len(sizes) > 1 {
			c.Digits = sizes
		} else if first > floatBits {
			c.Type = change.Double
		}
	case change.Year:
		if first == 2 {
			c.Digits = sizes
		}
	case change.Time, change.DateTime, change.Timestamp:
		c.Scale = first
	default: // a display width
	}
	return name
}

var errSizeUnknown = errors.New("its size depends on a default character set that is not known")

// fit gives a string column the type that holds so many characters: the server
// chooses it for TEXT(n), and for a VARCHAR that is too long.
func (d Dialect) fit(c *column, characters int) error {
	longestVarChar := 65535
	if d.MariaDB {
		longestVarChar = 65532
	}
	typeFor := func(characterBytes int) change.Type {
		size := characters * characterBytes
		if c.Type == change.VarChar && size <= longestVarChar {
			return c.Type
		}
		i := 0
		for i < len(textTypes)-1 && size > textBytes(textTypes[i]) {
			i++
		}
		return textTypes[i]
	}
	least, most := characterBytes(c.Charset)
	if typeFor(least) != typeFor(most) {
		return errSizeUnknown
	}
	if c.Type = typeFor(most); c.Type != change.VarChar {
		c.Length = 0
	}
	return nil
}

func textBytes(t change.Type) int { return 1<<(8*(slices.Index(textTypes, t)+1)) - 1 }

// convert does to a column what CONVERT TO CHARACTER SET does.
func (d Dialect) convert(c *column, to string) error {
	from := c.Charset
	if !isString(c.Type) && !isLabelled(c.Type) || from == binaryCharset || from == to && to != "" {
		return nil
	}
	c.Charset = to
	switch {
	case isLabelled(c.Type):
		// The server may keep the labels' bytes, and so change their meaning.
		if !isASCII(strings.Join(c.Labels, "")) || !extendsASCII(from) || !extendsASCII(to) {
			return errors.New("the conversion may have changed its labels")
		}
	case c.Type == change.VarChar:
		return d.fit(c, c.Length)
	case isText(c.Type) && c.Type != change.LongText:
		if from == "" {
			return errSizeUnknown
		}
		_, size := characterBytes(from)
		return d.fit(c, textBytes(c.Type)/size)
	}
	return nil
}
