package catalog

import (
	"bytes"
	"compress/gzip"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// checkSound requires definitions that can be used, and that survive being stored.
func checkSound(t *testing.T, c *Catalog) {
	for name, table := range c.Tables() {
		if len(table.Columns) == 0 || slices.ContainsFunc(table.Key, func(i int) bool { return i < 0 || i >= len(table.Columns) }) {
			t.Fatalf("%s is %+v", name, table)
		}
	}
	c.base, c.unsaved = 0, true
	data, _ := c.Save()
	loaded, err := Load(c.dialect, data, nil)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := contents(loaded), contents(c); got != want {
		t.Fatalf("it is loaded as\n%s\nand was\n%s", got, want)
	}
}

func FuzzApplyAndRevert(f *testing.F) {
	for _, e := range slices.Concat(mySQLExamples, mariaDBExamples) {
		f.Add(e.script, uint64(0), false)
		f.Add(e.script, uint64(modeOracle), true)
	}
	f.Add(keyed+"ALTER TABLE u ADD CONSTRAINT f FOREIGN KEY (y) REFERENCES t (id) ON DELETE CASCADE, RENAME KEY k TO l, ADD KEY ((x + 1))", uint64(0), false)
	f.Fuzz(func(t *testing.T, script string, mode uint64, isMariaDB bool) {
		c := after(Dialect{MariaDB: isMariaDB}, "")
		all := statements(script, binlog.Session{SQLMode: mode})
		for _, ddl := range all {
			c.Apply(ddl)
		}
		checkSound(t, c)
		for _, ddl := range slices.Backward(all) {
			c.Revert(ddl)
		}
		checkSound(t, c)
		for _, ddl := range all {
			c.Apply(ddl)
			c.Doubt(ddl)
		}
	})
}

func FuzzFollow(f *testing.F) {
	const table = "CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9) UNIQUE, e SET('a','b'), g INT AS (id + 1)); CREATE TABLE u LIKE t; "
	for _, e := range slices.Concat(mySQLExamples, mariaDBExamples) {
		f.Add(e.script, uint64(modeStrictAll), true)
	}
	f.Add(table+"ALTER TABLE u MODIFY e SET('a','c','b'), CHANGE s x TEXT, ADD d DECIMAL(4,1) DEFAULT -1.25e0, ADD b BINARY(2) DEFAULT _binary 0x41", uint64(0), false)
	f.Add(table+"ALTER TABLE u ADD a TIMESTAMP(2) DEFAULT '2020-01-01 00:00:00.5+01:00', ADD f FLOAT(5,2) DEFAULT ('1'), ADD k ENUM('x') NOT NULL, RENAME v", uint64(0), false)
	f.Fuzz(func(t *testing.T, script string, mode uint64, isMariaDB bool) {
		c, history := after(Dialect{MariaDB: isMariaDB}, ""), NewCopy()
		for _, ddl := range statements(script, binlog.Session{SQLMode: mode}) {
			outcome := c.Follow(ddl)
			for _, name := range outcome.step.Names {
				fate := outcome.Of(name)
				if fate.Values != nil && len(fate.Values) != len(fate.Columns) {
					t.Fatalf("%s has the fate %+v", name, fate)
				}
				for _, value := range fate.Values {
					if value.Fill != nil && !utf8.ValidString(*value.Fill) {
						t.Fatalf("%s is filled with %q", name, *value.Fill)
					}
				}
			}
			if outcome.step.edit != nil {
				history = outcome.Alter(history)
			}
			c.Copied(named("t"), named("u"), history)
		}
	})
}

func FuzzParseDump(f *testing.F) {
	f.Add(sampleDump)
	f.Add(keyed)
	f.Fuzz(func(t *testing.T, file string) {
		if c, err := ParseDump(strings.NewReader(file), mySQL, "d"); err == nil {
			checkSound(t, c)
		}
	})
}

// FuzzLoad damages what is inside the compression, whose checksum would stop the rest.
func FuzzLoad(f *testing.F) {
	data, _ := after(mariaDB, keyed+"ALTER TABLE u ADD FOREIGN KEY (y) REFERENCES t (id) ON DELETE CASCADE").Save()
	r, err := gzip.NewReader(bytes.NewReader(data[1:]))
	if err != nil {
		f.Fatal(err)
	}
	text, _ := io.ReadAll(r)
	f.Add(text)
	f.Fuzz(func(t *testing.T, text []byte) {
		data := bytes.NewBuffer([]byte{storedFormat})
		w, _ := gzip.NewWriterLevel(data, gzip.NoCompression)
		_, _ = w.Write(text)
		_ = w.Close()
		if c, err := Load(mariaDB, data.Bytes(), nil); err == nil {
			c.Revert(statements("CREATE INDEX i ON u (x)", usual)[0])
			checkSound(t, c.run("ALTER TABLE t ADD z INT; ALTER TABLE u DROP x"))
		}
	})
}
