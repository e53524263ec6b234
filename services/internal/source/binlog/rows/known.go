package rows

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
)

var (
	// ErrNoMetadata says that reading a table needs something that neither its
	// table map nor the catalogue gives.
	ErrNoMetadata = errors.New("the binlog does not describe the table")
	// ErrMismatch says that a table map contradicts the catalogue.
	ErrMismatch = errors.New("the binlog and the catalogue disagree")
)

// Known is a table as the catalogue has it.
type Known struct {
	// A column of text whose Charset is empty takes it from the table map, which
	// has none for an ENUM or a SET. One in the binary character set says "binary".
	Columns []change.Column
	Key     []int
	// Hidden columns are logged after Columns, and never published: MariaDB's
	// hashes of long unique keys. Those of MySQL's functional indexes count only
	// before 8.0.18, since when they are not logged.
	Hidden int
}

func (k *Known) checkCount(logged int) error {
	switch {
	case k == nil:
		return fmt.Errorf("%w: it has no column names, and the catalogue has no definition", ErrNoMetadata)
	case len(k.Columns) == 0 || k.Hidden < 0 || len(k.Columns)+k.Hidden != logged:
		return fmt.Errorf("%w: the binlog has %d columns, and the catalogue %d and %d hidden", ErrMismatch, logged, len(k.Columns), k.Hidden)
	}
	return nil
}

// named returns a column by its name, or one with no type.
func (k *Known) named(name string) change.Column {
	if k != nil {
		if i := slices.IndexFunc(k.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
			return k.Columns[i]
		}
	}
	return change.Column{}
}

var hashColumnName = regexp.MustCompile(`^DB_ROW_HASH_[0-9]+$`)

// hiddenInMap counts MariaDB's hash columns at the end of a map with full
// metadata. Only the catalogue can tell a user's column of that name from them.
func (p *Plan) hiddenInMap(mariaDB bool, known *Known) (hidden int) {
	for i := p.Logged - 1; mariaDB && i > 0; i-- {
		c := p.Columns[i]
		if !isHash(c) || !hashColumnName.MatchString(c.Name) || known.named(c.Name).Type != "" || slices.Contains(p.Key, i) {
			break
		}
		hidden++
	}
	return hidden
}

func isHash(c change.Column) bool { return c.Type == change.BigInt }

// binaryTwins gives what each type of text is called in the binary character set.
var binaryTwins = map[change.Type]change.Type{
	change.Char: change.Binary, change.VarChar: change.VarBinary, change.TinyText: change.TinyBlob, change.Text: change.Blob,
	change.MediumText: change.MediumBlob, change.LongText: change.LongBlob, change.Enum: change.Enum, change.Set: change.Set,
}

func hasCharset(t change.Type) bool { return binaryTwins[t] != "" }

// respell gives the catalogue's column the names that a table map leads to.
func respell(c change.Column, mariaDB bool) change.Column {
	switch {
	case c.Type == change.JSON && mariaDB:
		c.Type, c.Charset = change.LongText, charset.UTF8.Name()
	case c.Type == "geometrycollection":
		c.Type = geometryCollection
	case c.Type == change.Year || c.Type == change.Bit:
		c.Unsigned = false
	}
	if !hasCharset(c.Type) {
		c.Charset = ""
	} else if set, ok := charset.ByName(c.Charset); ok {
		c.Charset = set.Name()
	}
	return c
}

// asBytes renames a column in the binary character set as a table map does.
func asBytes(c change.Column) change.Column {
	if c.Charset == charset.Binary.Name() {
		c.Type, c.Charset = binaryTwins[c.Type], ""
	}
	return c
}

// Published returns the Columns of every Plan that fits the table.
func (k *Known) Published(mariaDB bool) []change.Column {
	columns := make([]change.Column, len(k.Columns))
	for i, c := range k.Columns {
		columns[i] = asBytes(respell(c, mariaDB))
	}
	return columns
}

// knownCharset stands in for a character set that was not logged. text is the
// type that the column has if it is not binary.
func (d *description) knownCharset(text change.Type) (*charset.Charset, error) {
	if d.known.Charset == "" && d.known.Type != text {
		return charset.Binary, nil // or else the types will be found to differ
	}
	if d.known.Charset == "" {
		return nil, fmt.Errorf("%w: neither it nor the catalogue has the character set", ErrNoMetadata)
	}
	set, ok := charset.ByName(d.known.Charset)
	if !ok {
		return nil, fmt.Errorf("the character set %s is unknown to this release: convert the column to another, or exclude the table", d.known.Charset)
	}
	return set, nil
}

// check compares the column with the catalogue's. It has borrowed from that
// only what was not logged, so any difference is a contradiction.
func (d *description) check() error {
	want := d.known
	if d.hidden {
		if d.meta.mariaDB && !isHash(d.Column) {
			return fmt.Errorf("%w: the binlog has %s, and the catalogue a hidden hash", ErrMismatch, spell(d.Column))
		}
		return nil
	}
	if hasCharset(want.Type) && want.Charset == "" && d.charset != nil {
		want.Charset = d.charset.Name()
	}
	if logged := spell(d.Column); logged != spell(asBytes(want)) {
		return d.mismatch(logged)
	}
	return nil
}

func (d *description) mismatch(logged string) error {
	return fmt.Errorf("%w: the binlog has %s, and the catalogue %s", ErrMismatch, logged, spell(d.known))
}

// spell gives all that a table map can say of a column's type.
func spell(c change.Column) string {
	text := c.SQLType()
	if c.Charset != "" {
		text += " charset " + c.Charset
	}
	if c.Nullable {
		return text + " null"
	}
	return text + " not null"
}
