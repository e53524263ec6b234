package clients_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// flinkJob is a job of testdata/FlinkFormats.java, and what must come of it.
type flinkJob struct {
	Topic  string                `json:"topic"`
	Format string                `json:"format"`
	Tables map[string]flinkTable `json:"tables"`
	Output string                `json:"output"`

	name  string
	check func(*testing.T, []seen)
}

type flinkTable struct {
	Columns []flinkColumn     `json:"columns"`
	Options map[string]string `json:"options"`
}

type flinkColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// runFlink gives jobs to a program in testdata, after its other arguments.
func runFlink(t *testing.T, program string, jobs any, args ...string) {
	t.Helper()
	classPath, err := testbed.InstallJarsOf(t.Context(), "flink", "testdata/pom.xml")
	need(t, err)
	plan, err := json.Marshal(jobs)
	must(t, err)
	planFile := filepath.Join(t.TempDir(), "jobs.json")
	must(t, os.WriteFile(planFile, plan, 0o600))
	_, err = runJava(t.Context(), classPath, filepath.Join("testdata", program), append(args, planFile)...)
	must(t, err)
}

func TestFlinksDeserializers(t *testing.T) {
	t.Parallel()
	w := published(t)
	var jobs []*flinkJob
	for _, f := range feeds(canalFeed, strictFeed, debeziumFeed, wrappedFeed) {
		for _, name := range w.compared(f) {
			jobs = append(jobs, f.flinkReads(name, w.databases[name]))
		}
		jobs = append(jobs, f.flinkRefuses(w.databases["odd"], "large", 1))
		// In Canal's own form nothing marks a partial row: see flinkTraps.
		if f != strictFeed {
			jobs = append(jobs, f.flinkRefuses(w.databases["odd"], "partial", 3))
		}
		if f.format != "debezium-json" {
			jobs = append(jobs,
				f.flinkReads("one table of many", w.databases["cases"].only("ordinary")),
				f.flinkReads("a table beside odd ones", w.databases["odd"].only("sound")))
		}
	}
	jobs = append(jobs, flinkTraps(w)...)
	for i, job := range jobs {
		job.Output = filepath.Join(t.TempDir(), fmt.Sprint(i))
	}
	runFlink(t, "FlinkFormats.java", jobs, kafka.Addr)
	for _, job := range jobs {
		t.Run(job.name, func(t *testing.T) {
			output, err := os.ReadFile(job.Output)
			must(t, err)
			job.check(t, parseLines[seen](t, output))
		})
	}
}

// flinkJob declares a database's tables. It never sets ignore-parse-errors.
func (f *feed) flinkJob(name string, d *database) *flinkJob {
	job := &flinkJob{name: f.name + "/" + name, Topic: f.topic(d.name), Format: strings.TrimSuffix(f.format, "-strict"), Tables: map[string]flinkTable{}}
	for table, columns := range d.columns {
		declared := flinkTable{Options: map[string]string{"database.include": d.name, "table.include": table}}
		if f.format == "debezium-json" {
			declared.Options = map[string]string{"timestamp-format.standard": "ISO-8601", "schema-include": fmt.Sprint(f == wrappedFeed)}
		}
		for _, c := range columns {
			declared.Columns = append(declared.Columns, flinkColumn{c.name, f.flinkType(c, d.rows[table])})
		}
		job.Tables[table] = declared
	}
	return job
}

func (f *feed) flinkReads(name string, d *database) *flinkJob {
	job := f.flinkJob(name, d)
	job.check = func(t *testing.T, changes []seen) { d.expect(t, changes, f.inFlink()) }
	return job
}

// flinkRefuses expects an exception, and no row, from each change of a table.
func (f *feed) flinkRefuses(d *database, table string, want int) *flinkJob {
	job := f.flinkJob("refuses "+table, d)
	job.check = func(t *testing.T, changes []seen) {
		changes = slices.DeleteFunc(changes, func(s seen) bool { return s.Table != table })
		if len(changes) != want {
			t.Errorf("%d changes came, want %d", len(changes), want)
		}
		for _, s := range changes {
			if s.Before != nil || s.After != nil || !strings.Contains(s.Error, "Unknown") {
				t.Errorf("Flink did not refuse %+v for its kind", s)
			}
		}
	}
	return job
}

// flinkTraps shows what the guide warns of, most of all where Flink gives wrong rows without an error.
func flinkTraps(w *workload) (jobs []*flinkJob) {
	misread := func(f *feed, table string, id cell, declared flinkColumn, as cell) {
		job := f.flinkJob("misreads "+declared.Type, w.databases["cases"].only(table))
		job.Tables[table] = flinkTable{[]flinkColumn{{"id", "STRING"}, declared}, job.Tables[table].Options}
		job.check = func(t *testing.T, changes []seen) {
			if !slices.ContainsFunc(changes, func(s seen) bool {
				return s.After != nil && *s.After["id"] == id && s.After[declared.Name] != nil && *s.After[declared.Name] == as
			}) {
				t.Errorf("Flink no longer reads %s of row %s as %s: correct the guide", declared.Name, id, as)
			}
		}
		jobs = append(jobs, job)
	}
	for _, f := range feeds(canalFeed) {
		misread(f, "ordinary", "1", flinkColumn{"flag", "BOOLEAN"}, "false")
		misread(f, "ordinary", "1", flinkColumn{"fine_clock", "TIME(3)"}, "23:59:59")
		misread(f, "read_blob_and_text_bytes", "5", flinkColumn{"b", "BYTES"}, "NULL") // four bytes, as the base64 of three
		misread(f, "read_zero_and_invalid_dates", "3", flinkColumn{"dt", "TIMESTAMP(3)"}, "2019-02-28T00:00:00")
	}
	for _, f := range feeds(strictFeed) {
		partial := f.flinkJob("takes a missing column for NULL", w.databases["odd"].only("partial"))
		partial.check = func(t *testing.T, changes []seen) {
			if len(changes) != 3 || changes[0].After["a"] == nil || changes[0].After["b"] != nil {
				t.Errorf("Flink gives %+v: correct the guide", changes)
			}
		}
		altered := f.flinkJob("fails on ALTER TABLE", w.databases["ddl"].only("parent"))
		altered.check = func(t *testing.T, changes []seen) {
			if !slices.ContainsFunc(changes, func(s seen) bool { return strings.Contains(s.Error, `Unknown "type" value "ALTER"`) }) {
				t.Errorf("Flink gives %+v: correct the guide", changes)
			}
		}
		jobs = append(jobs, partial, altered)
	}
	for _, f := range feeds(debeziumFeed) {
		job := f.flinkJob("cannot pick a table", w.databases["shop"].only("orders"))
		job.check = func(t *testing.T, changes []seen) {
			if !slices.ContainsFunc(changes, func(s seen) bool { return s.After != nil && *s.After["status"] == "gold" }) {
				t.Error("no customer was taken for an order")
			}
			if !slices.ContainsFunc(changes, func(s seen) bool { return strings.Contains(s.Error, "kettle") }) {
				t.Error("a product's id did not fail as an order's")
			}
		}
		jobs = append(jobs, job)
	}
	return jobs
}

var flinkNumbers = map[string][2]string{ // signed, unsigned
	"tinyint": {"TINYINT", "SMALLINT"}, "smallint": {"SMALLINT", "INT"}, "mediumint": {"INT", "INT"}, "int": {"INT", "BIGINT"},
	"bigint": {"BIGINT", "DECIMAL(20,0)"}, "float": {"FLOAT", "FLOAT"}, "double": {"DOUBLE", "DOUBLE"}, "year": {"SMALLINT", "SMALLINT"},
}

// flinkType is the guide's table of types: STRING only where no other can hold the column's values.
func (f *feed) flinkType(c column, rows []oracle.Row) string {
	debezium := f.format == "debezium-json"
	has := func(unfit func(string) bool) bool {
		return slices.ContainsFunc(rows, func(r oracle.Row) bool { return r[c.name] != nil && unfit(*r[c.name]) })
	}
	switch pair, isNumber := flinkNumbers[c.dataType]; {
	case isNumber && c.unsigned:
		return pair[1]
	case isNumber:
		return pair[0]
	case c.dataType == "decimal" && f == wrappedFeed:
		return "BYTES"
	case c.dataType == "decimal" && c.precision <= 38:
		return fmt.Sprintf("DECIMAL(%d,%d)", c.precision, c.scale)
	case debezium:
		return debeziumFlinkType(c)
	case c.dataType == "bit", c.dataType == "set" && f == strictFeed:
		return "DECIMAL(20,0)"
	case c.dataType == "enum" && f == strictFeed:
		return "INT"
	case has(c.isOddDate):
		return "STRING"
	case c.dataType == "date":
		return "DATE"
	case c.dataType == "datetime" || c.dataType == "timestamp":
		return fmt.Sprintf("TIMESTAMP(%d)", c.scale)
	case c.dataType == "time" && !has(func(s string) bool { return len(s) != len("23:59:59") || s > "23:59:59" }):
		return "TIME"
	}
	return "STRING"
}

func debeziumFlinkType(c column) string {
	switch {
	case c.dataType == "bit" && c.precision == 1:
		return "BOOLEAN"
	case c.dataType == "bit" || c.isBytes():
		return "BYTES"
	case c.dataType == "date":
		return "INT"
	case c.dataType == "time" || c.dataType == "datetime":
		return "BIGINT"
	case c.dataType == "timestamp":
		return fmt.Sprintf("TIMESTAMP(%d) WITH LOCAL TIME ZONE", c.scale)
	case c.isSpatial():
		return "ROW<wkb BYTES, srid INT>"
	}
	return "STRING"
}

// inFlink is the feed's dialect once Java has printed the values.
func (f *feed) inFlink() dialect {
	if f.format == "debezium-json" {
		return f.dialect
	}
	return dialect{text: func(c column) func(string) string {
		switch c.dataType {
		case "float", "double":
			return c.fromFloat
		case "year":
			return fromYear
		case "datetime", "timestamp":
			return c.fromISOOrText
		}
		return f.dialect.text(c)
	}}
}
