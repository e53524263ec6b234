package importing_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// samples has what some files need: another mysqlbinlog than 8.4's, or the
// definition of a table that they neither create nor name the columns of.
var samples = map[string]struct {
	printer testbed.Flavour
	schema  string
}{
	"binlog_transaction_with_GTID_TAG.000001": {schema: "CREATE DATABASE test; CREATE TABLE test.orders (id INT PRIMARY KEY, customer INT, total DECIMAL(10,2));"},
	"mariadb-bin.000001":                      {printer: testbed.MariaDB},
	"minimal_row_metadata.000001": {
		schema: "CREATE DATABASE noria CHARSET utf8mb4; CREATE TABLE noria.t1 (a INT PRIMARY KEY, b BLOB, c CHAR(2), d INT, e INT UNSIGNED);",
	},
	"transaction_compression.000001": {schema: "CREATE DATABASE test; CREATE TABLE test.tb1 (c1 INT);"},
	"vector.binlog":                  {printer: testbed.MySQL9},
}

func TestEverySampleAgreesWithMysqlbinlog(t *testing.T) {
	t.Parallel()
	root, err := testbed.RepositoryRoot()
	must(t, err)
	dir := filepath.Join(root, "..", "shared", "data", "binlogs")
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is absent", dir)
	}
	must(t, err)
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) {
			t.Parallel()
			sample, path, h := samples[entry.Name()], filepath.Join(dir, entry.Name()), newHistory(t)
			printer := cmp.Or(sample.printer, testbed.MySQL84)
			want := printedChanges(t, printer, path)
			if len(want) == 0 {
				t.Fatal("mysqlbinlog printed no rows")
			}
			if want[0].Database == "mysql" { // which is never captured, so the rows are read under another name
				expect(t, "changes", newHistory(t).load("imported", path).Changes, 0)
				path = filepath.Join(folder(t, renameSystemDatabase(readLog(t, path))), entry.Name())
				want = printedChanges(t, printer, path)
			}
			args := []string{path}
			if sample.schema != "" {
				args = append(args, "--schema", filepath.Join(folder(t, logFile{"schema.sql", []byte(sample.schema)}), "schema.sql"))
			}
			h.load("imported", args...)
			h.expectEachOnce()
			h.expect("SELECT DISTINCT file FROM @.history", entry.Name())
			h.expect("SELECT count() FROM @.history WHERE op IN ('GAP', 'STATEMENT')", "0")

			got := h.rowChanges()
			expect(t, "rows", len(got), len(want))
			for i := range want {
				if want[i].Names == nil {
					got[i].Names = nil
				}
				expect(t, "a change", spell(t, got[i]), spell(t, want[i]))
			}
		})
	}
}

func spell(t *testing.T, c rowChange) string {
	t.Helper()
	text, err := json.Marshal(c)
	must(t, err)
	return string(text)
}

// renameSystemDatabase changes the name mysql in each event, and mends the checksums.
func renameSystemDatabase(f logFile) logFile {
	const firstEvent, sizeAt = 4, 9
	data := slices.Clone(f.data)
	for rest := data[firstEvent:]; len(rest) > 0; {
		size := binary.LittleEndian.Uint32(rest[sizeAt:])
		if event := rest[:size-crc32.Size]; bytes.Contains(event, []byte("mysql\x00")) {
			copy(event, bytes.ReplaceAll(event, []byte("mysql\x00"), []byte("other\x00")))
			binary.LittleEndian.PutUint32(rest[len(event):], crc32.ChecksumIEEE(event))
		}
		rest = rest[size:]
	}
	return logFile{f.name, data}
}

func (h *history) rowChanges() (changes []rowChange) {
	h.t.Helper()
	for line := range strings.Lines(h.query(`SELECT op, h.database AS database, h.table AS table, gtid, server_id AS ServerID, toUInt32(position) AS Position, row,
		arrayMap(c -> JSONExtractString(c, 'name'), JSONExtractArrayRaw(definition, 'columns')) AS Names, before AS BeforeText, after AS AfterText
		FROM @.history h JOIN @.definitions d ON version = table_version ORDER BY gsn FORMAT JSONEachRow`)) {
		var c struct {
			rowChange
			BeforeText, AfterText string
		}
		must(h.t, json.Unmarshal([]byte(line), &c))
		numbered := func(text string) map[int]*string {
			var row oracle.Row
			must(h.t, json.Unmarshal([]byte(cmp.Or(text, "{}")), &row))
			image := map[int]*string{}
			for name, value := range row {
				image[slices.Index(c.Names, name)+1] = value
			}
			return image
		}
		c.Before, c.After = numbered(c.BeforeText), numbered(c.AfterText)
		changes = append(changes, c.rowChange)
	}
	return changes
}
