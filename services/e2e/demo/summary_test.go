package main

import (
	"os"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
)

func TestMain(m *testing.M) {
	embedded.RunChildIfAsked()
	os.Exit(m.Run())
}

func TestCompareFindsPlantedDamage(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	source, err := testbed.StartMySQL(t.Context(), testbed.MySQLOptions{Dir: t.TempDir()})
	must(err)
	defer source.Close()
	must(source.RunScript(t.Context(), strings.NewReader(
		"CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY, n INT); INSERT INTO shop.t VALUES (1, 2);")))
	engine, err := testbed.StartClickHouse(t.Context(), testbed.ClickHouseOptions{Dir: t.TempDir()})
	must(err)
	defer engine.Close()
	history, err := openHistory(engine.URL("default"))
	must(err)
	defer history.Close()

	const (
		insert = `(1, 'INSERT', '', '{"id":"1","n":null}')`
		update = `(2, 'UPDATE', '{"id":"1","n":null}', '{"id":"1","n":"2"}')`
	)
	for name, rows := range map[string]string{
		"whole":    update + "," + insert,
		"lost":     insert,
		"repeated": insert + "," + update + "," + update,
		"altered":  insert + "," + strings.Replace(update, `"2"`, `"3"`, 1),
	} {
		_, err := engine.Query(t.Context(), "CREATE OR REPLACE VIEW history AS SELECT 'shop' AS database, 't' AS table, * "+
			"FROM values('gsn UInt64, op String, before String, after String', "+rows+")")
		must(err)
		if _, err := compare(t.Context(), source.DB, history); (err == nil) != (name == "whole") {
			t.Errorf("%s history: got %v", name, err)
		}
	}
}
