package clients_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// kcatRecord is a line of kcat -J.
type kcatRecord struct {
	Offset       int
	Headers      []string // names and values in turn
	Key, Payload *string
}

func (r kcatRecord) header(name string) string {
	for pair := range slices.Chunk(r.Headers, 2) {
		if pair[0] == name {
			return pair[1]
		}
	}
	return ""
}

func (r kcatRecord) isCompanion() bool { return r.header("tidemark.format") == "companion/1" }

func needsKcat(t *testing.T) {
	t.Helper()
	_, err := exec.LookPath("kcat")
	need(t, err)
}

// kcatOutput reads a topic to its end. Later arguments override earlier ones.
func kcatOutput(t *testing.T, name string, args ...string) []byte {
	t.Helper()
	output, err := run(t.Context(), "kcat", append([]string{"-C", "-b", kafka.Addr, "-t", name, "-e", "-q",
		"-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=10"}, args...)...)
	must(t, err)
	return output
}

func kcat(t *testing.T, name string, args ...string) []kcatRecord {
	t.Helper()
	return parseLines[kcatRecord](t, kcatOutput(t, name, append(args, "-J")...))
}

func TestKcatReadsTheJSONFormats(t *testing.T) {
	t.Parallel()
	needsKcat(t)
	w := published(t)
	for _, f := range feeds(canalFeed, strictFeed, columnsFeed, debeziumFeed, wrappedFeed) {
		tables := definedTables(t, f)
		for _, name := range w.compared(f) {
			t.Run(f.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				var changes []seen
				for _, r := range kcat(t, f.topic(name)) {
					if !r.isCompanion() {
						changes = append(changes, f.readJSON(t, r, tables))
					}
				}
				w.databases[name].expect(t, changes, f.dialect)
			})
		}
	}
}

// No reader of canal-columns is public, so this shows that one which knows only i, u and d cannot go wrong.
func TestPartialRowsAndStubsHaveEventsOfTheirOwnInCanalColumns(t *testing.T) {
	t.Parallel()
	needsKcat(t)
	published(t)
	for _, f := range feeds(columnsFeed) {
		var events []string
		for _, m := range parseLines[jsonMessage](t, kcatOutput(t, f.topic("odd"))) {
			events = append(events, m.Table+" "+m.Event)
		}
		if got := strings.Join(events, ", "); got != "sound i, large overflow, partial partial_i, partial partial_u, partial partial_d, orders partial_i, sound i" {
			t.Errorf("the events are %s", got)
		}
	}
}

// Debian's and conda-forge's builds cannot decode Avro, but can show what is in a topic.
func TestKcatShowsTheKeysAndHeadersOfAvro(t *testing.T) {
	t.Parallel()
	needsKcat(t)
	published(t)
	for _, f := range feeds(avroFeed) {
		lines := string(kcatOutput(t, f.topic("shop"), "-f", `%k %h\n`))
		if !strings.Contains(lines, `["main","shop","products","kettle"] tidemark.format=avro/1,tidemark.table=`) {
			t.Errorf("kcat prints\n%s", lines)
		}
	}
}

// definedTables returns the table that each version of a definition is of.
func definedTables(t *testing.T, f *feed) map[string]string {
	t.Helper()
	tables := map[string]string{}
	for _, r := range kcat(t, f.namespace().Schemas()) {
		var definition struct {
			Shard struct{ Database, Table string }
		}
		must(t, json.Unmarshal([]byte(*r.Payload), &definition))
		tables[*r.Key] = definition.Shard.Database + "." + definition.Shard.Table
	}
	return tables
}

type identity struct {
	Source     string
	Epoch, GSN uint64
}

// jsonMessage has the members of every JSON format.
type jsonMessage struct {
	Database, Table, Type string
	Data, Old             []cells
	Details               identity `json:"_tidemark"`

	DB, Event string
	Columns   []struct {
		N         string
		V         *cell
		OriginVal json.RawMessage `json:"origin_val"`
	}

	Payload       *jsonMessage
	Op            string
	Before, After cells
	Source        struct{ DB, Table string }
}

// readJSON reads a record as its format's own consumers do, and checks its headers against it.
func (f *feed) readJSON(t *testing.T, r kcatRecord, tables map[string]string) seen {
	t.Helper()
	var m jsonMessage
	must(t, json.Unmarshal([]byte(*r.Payload), &m))
	if f == wrappedFeed {
		m = *m.Payload
	}
	var s seen
	switch f.format {
	case "debezium-json":
		s = m.asDebezium()
	case "canal-columns":
		s = m.asColumns(t)
	default:
		s = m.asCanal()
	}
	if f.format != "canal-json" {
		must(t, json.Unmarshal([]byte(r.header("tidemark.details")), &m.Details))
	}
	s.ID = fmt.Sprintf("%s/%d/%d", m.Details.Source, m.Details.Epoch, m.Details.GSN)
	if r.header("tidemark.id") != s.ID || r.header("tidemark.format") != f.format+"/1" || tables[r.header("tidemark.table")] != s.Database+"."+s.Table {
		t.Fatalf("the headers %q do not suit %.500s", r.Headers, *r.Payload)
	}
	return s
}

func (m *jsonMessage) asCanal() seen {
	s := seen{Database: m.Database, Table: m.Table}
	switch m.Type {
	case "INSERT":
		s.After = m.Data[0]
	case "UPDATE":
		s.Before, s.After = maps.Clone(m.Data[0]), m.Data[0]
		maps.Copy(s.Before, m.Old[0])
	case "DELETE":
		s.Before = m.Data[0]
	default:
		s.Error = "type " + m.Type
	}
	return s
}

func (m *jsonMessage) asColumns(t *testing.T) seen {
	t.Helper()
	s := seen{Database: m.DB, Table: m.Table, Before: cells{}, After: cells{}}
	for _, c := range m.Columns {
		if s.Before[c.N], s.After[c.N] = c.V, c.V; c.OriginVal != nil {
			var old *cell
			must(t, json.Unmarshal(c.OriginVal, &old))
			s.Before[c.N] = old
		}
	}
	switch m.Event {
	case "i":
		s.Before = nil
	case "u":
	case "d":
		s.After = nil
	default:
		s.Error = "event " + m.Event
	}
	return s
}

func (m *jsonMessage) asDebezium() seen {
	s := seen{Database: m.Source.DB, Table: m.Source.Table, Before: m.Before, After: m.After}
	shapes := map[string][2]bool{"c": {false, true}, "r": {false, true}, "u": {true, true}, "d": {true, false}}
	if shape, known := shapes[m.Op]; !known || shape != [2]bool{m.Before != nil, m.After != nil} {
		s.Error = "op " + m.Op
	}
	return s
}
