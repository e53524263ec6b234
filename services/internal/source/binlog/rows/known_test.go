package rows

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

var minimalFields = []byte{signednessField, usualCharsetField, eachCharsetField, geometryField, dimensionsField}

// keepFields returns a table map with only some of its optional metadata.
func keepFields(tableMap, kept []byte) []byte {
	_, rest, _ := cutName(tableMap)
	types, rest, _ := scalar.CutCounted(rest)
	_, rest, _ = scalar.CutCounted(rest)
	rest = rest[bitmapBytes(len(types)):]
	lesser := slices.Clone(tableMap[:len(tableMap)-len(rest)])
	for len(rest) > 0 {
		_, next, _ := scalar.CutCounted(rest[1:])
		if bytes.Contains(kept, rest[:1]) {
			lesser = append(lesser, rest[:len(rest)-len(next)]...)
		}
		rest = next
	}
	return lesser
}

func knownOf(plan *Plan) *Known { return &Known{Columns: slices.Clone(plan.Columns), Key: plan.Key} }

func (k *Known) column(name string) *change.Column {
	return &k.Columns[slices.IndexFunc(k.Columns, func(c change.Column) bool { return c.Name == name })]
}

func TestLessMetadataGivesTheSamePlan(t *testing.T) {
	f := loadFixture(t, "every-type")
	for _, kept := range [][]byte{minimalFields, nil} {
		plan, err := Compile(keepFields(f.tableMap, kept), false, knownOf(f.plan))
		if err != nil {
			t.Fatal(err)
		}
		if plan.Described || !reflect.DeepEqual([]any{plan.Columns, plan.Key, plan.fields}, []any{f.plan.Columns, f.plan.Key, f.plan.fields}) {
			t.Errorf("with the fields %v the plan is\n%+v, and with all\n%+v", kept, plan, f.plan)
		}
	}
}

func TestPlantedMismatches(t *testing.T) {
	f := loadFixture(t, "every-type")
	minimal := keepFields(f.tableMap, minimalFields)
	for _, c := range []struct {
		column string
		damage func(*change.Column)
		want   string
	}{
		{"n", func(c *change.Column) { c.Type = change.Float }, "has int null, and the catalogue float null"},
		{"n", func(c *change.Column) { c.Unsigned = true }, "catalogue int unsigned"},
		{"n", func(c *change.Column) { c.Nullable = false }, "catalogue int not null"},
		{"n", func(c *change.Column) { c.Type = "" }, "catalogue  null"},
		{"b", func(c *change.Column) { c.Unsigned = false }, "has bigint unsigned"},
		{"d", func(c *change.Column) { c.Length++ }, "decimal(23,11)"},
		{"d", func(c *change.Column) { c.Scale++ }, "decimal(22,12)"},
		{"bits", func(c *change.Column) { c.Length++ }, "bit(13)"},
		{"span", func(c *change.Column) { c.Scale++ }, "time(4)"},
		{"dt", func(c *change.Column) { c.Type = change.Timestamp }, "timestamp(6)"},
		{"p", func(c *change.Column) { c.Type = change.Geometry }, "has point"},
		{"l", func(c *change.Column) { c.Length++ }, "varchar(10)"},
		{"l", func(c *change.Column) { c.Charset = "latin2" }, "charset latin1 null, and the catalogue varchar(9) charset latin2"},
		{"l", func(c *change.Column) { c.Type, c.Charset = change.VarBinary, "" }, "varbinary(9)"},
		{"u", func(c *change.Column) { c.Type = change.VarChar }, "has char(99)"},
		{"gb", func(c *change.Column) { c.Type = change.MediumText }, "mediumtext"},
		{"bin", func(c *change.Column) { c.Type = change.UUID }, "uuid"},
		{"e", func(c *change.Column) { c.Labels = make([]string, 256) }, "enum values of 1 bytes"},
		{"e", func(c *change.Column) { c.Type = change.Set }, "catalogue set("},
		{"s", func(c *change.Column) { c.Labels = make([]string, 9) }, "set values of 1 bytes"},
		{"j", func(c *change.Column) { c.Type = change.LongText }, "has json"},
	} {
		known := knownOf(f.plan)
		c.damage(known.column(c.column))
		_, err := Compile(minimal, false, known)
		if !errors.Is(err, ErrMismatch) || !strings.Contains(err.Error(), "column `"+c.column+"`") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("column %s: got %v, want a mismatch with %q", c.column, err, c.want)
		}
		if plan, err := Compile(f.tableMap, false, known); err != nil || !reflect.DeepEqual(plan.Columns, f.plan.Columns) {
			t.Errorf("column %s: the catalogue overrides full metadata, with error %v", c.column, err)
		}
	}
	columns := f.plan.Columns
	for name, known := range map[string]*Known{
		"a column less":   {Columns: columns[:len(columns)-1]},
		"a column more":   {Columns: append(columns, columns[0])},
		"a hidden column": {Columns: columns, Hidden: 1},
		"a key too far":   {Columns: columns, Key: []int{len(columns)}},
	} {
		if _, err := Compile(minimal, false, known); !errors.Is(err, ErrMismatch) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func TestCharsetsThatTheCatalogueLacks(t *testing.T) {
	f := loadFixture(t, "every-type")
	for _, c := range []struct {
		column string
		kept   []byte
		want   error
	}{
		{"l", minimalFields, nil},
		{"l", nil, ErrNoMetadata},
		{"e", minimalFields, ErrNoMetadata},
	} {
		known := knownOf(f.plan)
		known.column(c.column).Charset = ""
		plan, err := Compile(keepFields(f.tableMap, c.kept), false, known)
		switch {
		case !errors.Is(err, c.want), err != nil && !strings.Contains(err.Error(), "column `"+c.column+"`"):
			t.Errorf("column %s with the fields %v: got %v, want %v", c.column, c.kept, err, c.want)
		case err == nil && !reflect.DeepEqual(plan.Columns, f.plan.Columns):
			t.Errorf("the columns are %+v", plan.Columns)
		}
	}
	// Without a character set in the map, the length in bytes must still fit.
	known := knownOf(f.plan)
	known.column("l").Charset, known.column("l").Length = "utf8mb4", 2
	if _, err := Compile(keepFields(f.tableMap, nil), false, known); !errors.Is(err, ErrMismatch) {
		t.Errorf("two characters of utf8mb4 in nine bytes give %v", err)
	}
}
