package decoding_test

import (
	"errors"
	"reflect"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
)

// logCatalogue follows the DDL of a binlog that record made.
type logCatalogue struct{ *catalog.Catalog }

func newLogCatalogue(mariaDB bool) logCatalogue {
	f := logCatalogue{catalog.New(catalog.Dialect{MariaDB: mariaDB})}
	f.Apply(catalog.DDL{SQL: []byte(createDatabase)})
	return f
}

func (f logCatalogue) follow(t *testing.T, e *binlog.Event) {
	var query binlog.Query
	check(t, query.Parse(e))
	sql, session, err := query.Text()
	check(t, err)
	f.Apply(catalog.DDL{SQL: sql, Database: string(query.Database), Session: session})
}

func (f logCatalogue) compile(tableMap []byte, mariaDB bool) (change.Name, *rows.Plan, error) {
	name, err := rows.Name(tableMap)
	if err != nil {
		return name, nil, err
	}
	table, unknown := f.Table(name)
	plan, err := rows.Compile(tableMap, mariaDB, (*rows.Known)(table))
	if err != nil {
		return name, nil, errors.Join(err, unknown)
	}
	return name, plan, nil
}

// lesserMetadata lists the server's amounts of row metadata other than FULL.
func lesserMetadata() []string {
	if isMariaDB() {
		return []string{"MINIMAL", "NO_LOG"}
	}
	return []string{"MINIMAL"}
}

// setMetadata lasts until the test ends. The setting is only global.
func setMetadata(t *testing.T, amount string) {
	set := func(amount string) {
		_, err := server.DB.Exec("SET GLOBAL binlog_row_metadata = " + amount)
		check(t, err)
	}
	set(amount)
	t.Cleanup(func() { set("FULL") })
}

// checkWithLessMetadata runs the statements that gave some events again, under
// each lesser amount of metadata. Their binlog must lead to what SELECT gives,
// and to the same definitions.
func checkWithLessMetadata(t *testing.T, full []rowsEvent, statements ...string) {
	t.Helper()
	plans := map[string]*rows.Plan{}
	for _, e := range full {
		plans[e.table] = e.plan
	}
	for _, amount := range lesserMetadata() {
		t.Run(amount, func(t *testing.T) {
			setMetadata(t, amount)
			for _, e := range checkAgainstSelect(t, statements...) {
				got, want := e.plan, plans[e.table]
				if got.Described || !want.Described || !reflect.DeepEqual([]any{got.Columns, got.Key}, []any{want.Columns, want.Key}) {
					t.Fatalf("%s is compiled as\n%+v with key %v, and with full metadata as\n%+v with key %v", e.table, got.Columns, got.Key, want.Columns, want.Key)
				}
			}
		})
	}
}

// The server's own table maps must contradict a catalogue that missed an ALTER.
func TestMissedDDLIsAMismatch(t *testing.T) {
	for _, amount := range lesserMetadata() {
		setMetadata(t, amount)
		for alter, logsIt := range map[string]bool{
			"ADD z INT":                          true,
			"DROP g":                             true,
			"MODIFY n BIGINT":                    true,
			"MODIFY n INT NOT NULL":              true,
			"MODIFY s VARCHAR(6) CHARSET latin1": true,
			"MODIFY d DATETIME(4)":               true,
			"MODIFY e SET('a')":                  true,
			"MODIFY n INT UNSIGNED":              amount == "MINIMAL",
			"MODIFY s VARCHAR(5) CHARSET cp1251": amount == "MINIMAL",
			"MODIFY g POLYGON":                   amount == "MINIMAL",
		} {
			if !logsIt {
				continue
			}
			_, err := readBinlog(t, record(t, `
				CREATE TABLE t (n INT, s VARCHAR(5) CHARSET latin1, d DATETIME(3), e ENUM('a'), g POINT);
				SET sql_log_bin = 0; ALTER TABLE t `+alter+`; SET sql_log_bin = 1;
				INSERT INTO t (n) VALUES (1)`))
			if !errors.Is(err, rows.ErrMismatch) {
				t.Errorf("under %s, a missed %s gives %v", amount, alter, err)
			}
		}
	}
}
