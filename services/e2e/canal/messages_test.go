package canal_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

// member is one of an object's, as it is spelled.
type member struct{ name, text string }

// membersOf fails unless the object is compact.
func membersOf(t *testing.T, object string) (members []member) {
	t.Helper()
	in := json.NewDecoder(strings.NewReader(object))
	_, err := in.Token()
	for must(t, err); in.More(); {
		start := in.InputOffset()
		_, err := in.Token()
		must(t, err)
		name := strings.TrimPrefix(object[start:in.InputOffset()], ",")
		var text json.RawMessage
		must(t, in.Decode(&text))
		if !strings.HasSuffix(object[:in.InputOffset()], name+":"+string(text)) || name[0] != '"' {
			t.Fatalf("%s is not compact", object)
		}
		members = append(members, member{name[1 : len(name)-1], string(text)})
	}
	return members
}

// row is a message cut down to one row, or a statement's. Its fields have paths
// such as "data.id", in the order of the message.
type row struct{ fields []member }

// paths lists the fields that other has too.
func (r row) paths(other row) (paths []string) {
	for _, field := range r.fields {
		if other.get(field.name) != "nothing" {
			paths = append(paths, field.name)
		}
	}
	return paths
}

func (r row) get(path string) string {
	if i := slices.IndexFunc(r.fields, func(m member) bool { return m.name == path }); i >= 0 {
		return r.fields[i].text
	}
	return "nothing"
}

func rowsOf(t *testing.T, m message) (rows []row) {
	for i := range max(len(m.Data), 1) {
		r := row{[]member{{"partition", fmt.Sprint(m.record.Partition)}, {"null key", fmt.Sprint(m.record.Key == nil)}}}
		for _, top := range membersOf(t, string(m.record.Value)) {
			if strings.HasPrefix(top.text, "[{") {
				var list []json.RawMessage
				must(t, json.Unmarshal([]byte(top.text), &list))
				top.text = string(list[i])
			}
			if top.text[0] != '{' {
				r.fields = append(r.fields, top)
				continue
			}
			r.fields = append(r.fields, member{top.name, "an object"})
			for _, inner := range membersOf(t, top.text) {
				r.fields = append(r.fields, member{top.name + "." + inner.name, inner.text})
			}
		}
		rows = append(rows, r)
	}
	return rows
}

// byTable lists each table's rows by partition, and a database's statements in order.
func byTable(t *testing.T, messages []message) map[string][]row {
	slices.SortStableFunc(messages, func(a, b message) int { return int(a.record.Partition - b.record.Partition) })
	tables := map[string][]row{}
	for _, m := range messages {
		name, wanted := strings.CutPrefix(m.Database, "same_")
		if !wanted {
			continue // Canal tells of every new database, whatever its filter
		}
		if m.SQL == "" {
			name += "." + m.Table
		}
		tables[name] = append(tables[name], rowsOf(t, m)...)
	}
	return tables
}

// allowed are the differences that docs/canal.md lists, as expressions for "table field".
// Each must be met, so that none outlives its cause.
var allowed = []difference{
	{"Canal doubles a backtick in a name", "awkward_column_names.t .*back``?tick", nil},
	{"Canal reads all text as UTF-8", `(column_character_sets|mysql_character_mappings|geometry).t data\..`, func(theirs, _ string) bool {
		return strings.Contains(theirs, "\uFFFD") || strings.Contains(theirs, `\u0000`)
	}},
	{"the binlog has no display widths", `(decimal_digits.t|unsigned_integers.t|rows.widths) mysqlType.*`, func(theirs, ours string) bool {
		return regexp.MustCompile(` zerofill|(int|float)\(.*\)`).ReplaceAllString(theirs, "$1") == ours
	}},
	{"an event's last row decides sqlType in Canal", `(enum_and_set_labels|json_scalar_types|unsigned_integers|year_before_signed_columns).t sqlType.*`, nil},
	{"JSON is MySQL's own text", `json_(binary_strings|scalar_types|zero_length).t data.j`, nil},
	{"a minimal update keeps its key", `rows.updated_minimally (pkNames|.*\.id)`, func(theirs, _ string) bool { return theirs == "nothing" || theirs == "null" }},
	{"id and ts are each program's own", `.* (id|ts)`, func(theirs, ours string) bool { return number(theirs) > 0 && number(ours) > 0 }},
}

type difference struct {
	cause, where string
	// holds, unless nil, must be true of the two texts.
	holds func(theirs, ours string) bool
}

func number(text string) float64 {
	n, _ := strconv.ParseFloat(strings.Trim(text, `"`), 64)
	return n
}

// equivalent allows for what depends on timing, and on the release of Java.
func equivalent(table, field, theirs, ours string, oldJava bool) bool {
	a, b := number(theirs), number(ours)
	switch {
	case field == "es": // a statement's start, and its commit
		return math.Mod(b, 1000) == 0 && a <= b && b-a < float64(patience.Milliseconds())
	case table == "rows.floats" && strings.HasPrefix(field, "data.") && (!oldJava || math.Abs(a) >= 1<<63):
		return a == b || field == "data.f" && float32(a) == float32(b)
	default:
		return theirs == ours
	}
}

// runScripts runs the value cases and our own scripts, each in a database of its own.
func runScripts(t *testing.T) {
	cases, err := oracle.LoadCases("values")
	must(t, err)
	for _, name := range []string{"rows", "statements"} {
		script, err := os.ReadFile("testdata/" + name + ".sql")
		must(t, err)
		cases = append(cases, oracle.Case{Name: name, SQL: string(script)})
	}
	for _, c := range append(cases, oracle.Case{Name: "end", SQL: "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)"}) {
		database := "same_" + strings.ReplaceAll(c.Name, "-", "_")
		runScript(t, withGTIDs, "", fmt.Sprintf("CREATE DATABASE %[1]s; USE %[1]s;\n%s", database, c.SQL))
	}
}

func TestMessagesAreCanals(t *testing.T) {
	t.Parallel()
	const zone = "America/New_York"
	const rules = `same_rows.by_columns:region^n^absent,SAME_ROWS\.by_t.*;same_rows\.([^u].*):$pk$,same_[^r].*\..*:$pk$`
	d := newDestination(t, "same", withGTIDs, true, rules)
	runScripts(t)
	canal := startCanal(t, zone, true, d)
	d.launchCapture(t, "strict", d.start, "canal-time-zone: "+zone)

	var theirs, ours map[string][]row
	canal.await(t, func() error {
		time.Sleep(time.Second)
		if theirs = byTable(t, readTopics(t, d.isTopic)); theirs["end.t"] == nil {
			return errors.New("the last row has not come from Canal")
		}
		ours = byTable(t, readTopics(t, dataTopicsOf("strict")))
		if a, b := counts(theirs), counts(ours); !maps.Equal(a, b) {
			return fmt.Errorf("the rows and statements from Canal are\n%v\nand from Tidemark\n%v", a, b)
		}
		return nil
	})
	if n := counts(theirs); n["statements"] < 35 || n["rows.floats"] < 400 {
		t.Errorf("too little is compared: %v", n)
	}

	oldJava := regexp.MustCompile(`Java release 1[78]\.`).MatchString(canal.Log())
	places, met := make([]*regexp.Regexp, len(allowed)), make([]bool, len(allowed))
	for i, d := range allowed {
		places[i] = regexp.MustCompile("^" + d.where + "$")
	}
	excuse := func(place, theirs, ours string) bool {
		for i, d := range allowed {
			if places[i].MatchString(place) && (d.holds == nil || d.holds(theirs, ours)) {
				met[i] = true
				return true
			}
		}
		return false
	}
	for table := range theirs {
		for i, a := range theirs[table] {
			b := ours[table][i]
			for _, field := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.paths(a), b.paths(b))))) {
				if x, y := a.get(field), b.get(field); !equivalent(table, field, x, y, oldJava) && !excuse(table+" "+field, x, y) {
					t.Errorf("%s, row %d: %s is %.200s in Canal and %.200s in Tidemark %s", table, i, field, x, y, a.get("sql"))
				}
			}
			if !slices.Equal(a.paths(b), b.paths(a)) {
				t.Errorf("%s, row %d: the order is %q in Canal and %q in Tidemark", table, i, a.paths(b), b.paths(a))
			}
		}
	}
	for i, d := range allowed {
		if !met[i] {
			t.Errorf("this difference is gone: %s", d.cause)
		}
	}
}

func counts(tables map[string][]row) map[string]int {
	all := map[string]int{}
	for table, rows := range tables {
		all[table] = len(rows)
	}
	return all
}
