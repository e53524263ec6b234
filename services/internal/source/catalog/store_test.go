package catalog

import (
	"fmt"
	"strings"
	"testing"
)

func TestSaveAndLoad(t *testing.T) {
	var whole, changes []byte
	kept, loaded := New(mySQL), New(mySQL)
	for _, ddl := range statements("CREATE DATABASE d CHARSET latin1; "+keyed+"DROP TABLE o.gone; ALTER TABLE u ADD FOREIGN KEY (y) REFERENCES t (id) ON DELETE CASCADE; "+
		"RENAME TABLE t TO v; ALTER TABLE v ADD s CHAR; ALTER TABLE u DROP INDEX k; ALTER TABLE v FROBNICATE; DROP DATABASE d", usual) {
		kept.Apply(ddl)
		loaded.Apply(ddl)
		if data, isWhole := loaded.Save(); isWhole {
			whole, changes = data, nil
		} else {
			changes = data
		}
		var err error
		if loaded, err = Load(mySQL, whole, changes); err != nil {
			t.Fatal(err)
		}
		if got, want := contents(loaded, "t", "v", "o.gone", "o.t"), contents(kept, "t", "v", "o.gone", "o.t"); got != want {
			t.Fatalf("after %s:\n%s\nwant:\n%s", ddl.SQL, got, want)
		}
		if data, _ := loaded.Save(); data != nil {
			t.Fatal("there is something to save though nothing has changed")
		}
	}
}

func TestShardsAreStoredCompactly(t *testing.T) {
	const shards = 20_000
	c := New(mySQL)
	each := func(count int, statement string) {
		for i := range count {
			c.run(fmt.Sprintf(statement, fmt.Sprintf("db_%02d.orders_%03d", i/500, i%500)))
		}
	}
	each(shards, "CREATE TABLE %s (id SERIAL, state ENUM('new', 'paid')) CHARSET utf8mb4")
	first, whole := c.Save()
	if !whole || len(first) > 64<<10 || len(c.shapes) != 1 {
		t.Errorf("%d shapes take %d bytes, and are whole: %t", len(c.shapes), len(first), whole)
	}
	each(100, "ALTER TABLE %s ADD note TEXT")
	changes, whole := c.Save()
	if whole || len(changes) > 1<<10 {
		t.Errorf("a few changes take %d bytes, and are whole: %t", len(changes), whole)
	}
	each(shards/10, "ALTER TABLE %s ADD more INT")
	second, whole := c.Save()
	if !whole {
		t.Error("many changes were not saved whole")
	}
	if _, err := Load(mySQL, second, changes); err == nil || !strings.Contains(err.Error(), "another catalogue") {
		t.Errorf("stale changes give %v", err)
	}
}

func TestLoadRefusesDamage(t *testing.T) {
	data, _ := after(mySQL, keyed).Save()
	for i := range data {
		if _, err := Load(mySQL, data[:i+1], nil); (err == nil) != (i == len(data)-1) {
			t.Errorf("%d of %d bytes give %v", i+1, len(data), err)
		}
	}
	data[0]++
	if _, err := Load(mySQL, data, nil); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later format gives %v", err)
	}
}
