package catalog

import (
	"fmt"
	"slices"
	"testing"
)

const keyed = "CREATE TABLE t (id INT PRIMARY KEY, n INT, KEY i (n)); CREATE TABLE u (x INT NOT NULL, y INT NOT NULL, UNIQUE k (x)); "

// reverted applies a script after keyed, and takes it back.
func reverted(d Dialect, script string) *Catalog {
	c := after(d, keyed+script)
	for _, ddl := range slices.Backward(statements(script, usual)) {
		c.Revert(ddl)
	}
	return c
}

func TestRevertRestoresWhatItCanProve(t *testing.T) {
	want := contents(after(mySQL, keyed), "v")
	for _, script := range []string{
		"ALTER TABLE t ADD a INT FIRST, ADD b TEXT AFTER id, ADD UNIQUE (a), COMMENT 'x', CHARSET latin1",
		"ALTER TABLE u ADD id INT AUTO_INCREMENT PRIMARY KEY",
		"CREATE UNIQUE INDEX j ON u (y); ALTER TABLE u RENAME INDEX k TO l",
		"DROP INDEX i ON t",
		"ALTER TABLE u ADD FOREIGN KEY (y) REFERENCES t (id) ON DELETE CASCADE",
		"RENAME TABLE t TO v, u TO t; ALTER TABLE v ADD z INT, RENAME u",
		"CREATE TABLE v LIKE t; ALTER TABLE v DROP n",
		"CREATE TABLE IF NOT EXISTS t (other INT); TRUNCATE t; GRANT ALL ON *.* TO a",
	} {
		if got := contents(reverted(mySQL, script), "v"); got != want {
			t.Errorf("before %s:\n%s\nwant:\n%s", script, got, want)
		}
	}
}

func TestRevertForgetsWhatItCannot(t *testing.T) {
	for _, script := range []string{
		"ALTER TABLE u DROP y", "ALTER TABLE u MODIFY y BIGINT", "ALTER TABLE u RENAME COLUMN Y TO z", "ALTER TABLE u ALTER y SET VISIBLE",
		"ALTER TABLE u ADD PRIMARY KEY (y)", "DROP INDEX k ON u", "ALTER TABLE u CONVERT TO CHARSET latin1", "ALTER TABLE u ADD IF NOT EXISTS y INT",
		"DROP TABLE u; CREATE TABLE u (z INT)", "CREATE OR REPLACE TABLE u (z INT)", "ALTER TABLE u FROBNICATE",
	} {
		if c := reverted(mySQL, script); spell(c, "u") != "unknown" || spell(c, "t") == "unknown" {
			t.Errorf("before %s:\n%s", script, contents(c, "t", "u"))
		}
	}
	if c := reverted(mySQL, "DROP DATABASE d; CREATE DATABASE d; CREATE TABLE t (z INT)"); spell(c, "t") != "unknown" || spell(c, "u") != "unknown" {
		t.Errorf("before DROP DATABASE:\n%s", contents(c, "t", "u"))
	}
}

func TestDoubt(t *testing.T) {
	for script, want := range map[string]string{
		"ALTER TABLE u COMMENT 'x'":           "[c t]",
		"ALTER TABLE t RENAME COLUMN id TO z": "[u]",
		"RENAME TABLE u TO v":                 "[c t]",
		"DROP DATABASE d":                     "[]",
		"CREATE USER a":                       "[c t u]",
	} {
		c := after(mySQL, keyed+"CREATE TABLE c (p INT, FOREIGN KEY (p) REFERENCES t (id) ON DELETE CASCADE)")
		c.Doubt(statements(script, usual)[0])
		known := slices.DeleteFunc([]string{"c", "t", "u"}, func(name string) bool { return spell(c, name) == "unknown" })
		if fmt.Sprint(known) != want {
			t.Errorf("%s leaves %v, want %s", script, known, want)
		}
	}
}

func TestAdoptAndOverride(t *testing.T) {
	mine := func() *Catalog {
		return New(mySQL).run("CREATE TABLE kept (a INT) CHARSET latin1; CREATE TABLE vague (s CHAR); DROP TABLE dropped; CREATE TABLE odd (a WIDGET)")
	}
	other := after(mySQL, "CREATE TABLE kept (b INT); CREATE TABLE vague (s CHAR); CREATE TABLE dropped (b INT); CREATE TABLE gained (b INT); CREATE TABLE unread (b WIDGET)")
	states := func(c *Catalog) (all []string) {
		for _, name := range []string{"kept", "vague", "dropped", "gained", "odd", "unread", "missing", "o.t"} {
			all = append(all, spell(c, name))
		}
		return all
	}
	c := mine()
	if got := fmt.Sprint(c.Adopt(other), states(c)); got != "[d.gained d.vague] [a int s char(1) absent b int absent unknown absent unknown]" {
		t.Errorf("Adopt: %s", got)
	}
	c.Save()
	if gained := c.Adopt(other); gained != nil || c.unsaved {
		t.Errorf("a second Adopt gains %v, and leaves something to save: %t", gained, c.unsaved)
	}
	c = mine()
	if got := fmt.Sprint(c.Override(other), states(c)); got != "[d.dropped d.gained d.kept d.vague] [b int s char(1) b int b int absent unknown absent unknown]" {
		t.Errorf("Override: %s", got)
	}
}
