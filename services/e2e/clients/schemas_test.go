package clients_test

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

func schemaFile(name string) string { return filepath.Join(root, "schemas", "json", name+".json") }

// document is JSON from a record, and the schema that it must satisfy.
type document struct{ schema, text string }

// documents returns the JSON in all of a feed's topics but the ledger and capture's own.
func (f *feed) documents(ctx context.Context) (all []document, err error) {
	client, err := kgo.NewClient(connection()...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range topics.Names() {
		isData, isNotices := strings.HasPrefix(name, f.name+"."), strings.HasPrefix(name, f.namespace().Notices(""))
		if !isData && !isNotices && name != f.namespace().Schemas() {
			continue
		}
		records, err := committed(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			parts := map[string][]byte{"details": topic.Header(r, topic.HeaderDetails), "overflow": topic.Header(r, topic.HeaderOverflow)}
			switch {
			case isNotices:
				parts["canal-json"] = r.Value
			case isData && f.format != "avro":
				parts[f.format] = r.Value
			case !isData && !strings.HasPrefix(string(r.Key), "avro/"):
				parts["table-definition"] = r.Value
			}
			for schema, text := range parts {
				if text != nil {
					all = append(all, document{schema, string(text)})
				}
			}
		}
	}
	return all, nil
}

// schemaDamages has, for each schema, edits of a real document that it must then refuse.
// Each is made to the first document that has the text, and so also shows that there is one.
var schemaDamages = map[string][][2]string{
	"canal-json": {
		{`"type":"INSERT"`, `"type":"UPSERT"`}, {`"type":"INSERT"`, `"type":"UPDATE"`}, {`"type":"UPDATE"`, `"type":"DELETE"`},
		{`"id":"1"`, `"id":1`}, {`{"data":[{`, `{"data":[{},{`}, {`"gsn":`, `"gsm":`}, {`"snapshot":true`, `"snapshots":true`},
		{`"keyChange":true`, `"keyChange":"true"`}, {`"exact":{"before":`, `"exact":{"old":`}, {`"statement":`, `"sql":`},
		{`"type":"PARTIAL_UPDATE"`, `"type":"PARTIAL_INSERT"`}, {`"type":"PARTIAL_DELETE"`, `"type":"OVERFLOW"`},
		{`"type":"OVERFLOW"`, `"type":"INSERT"`}, {`"xxh3":"`, `"xxh3":"x`},
		{`"op":"DDL"`, `"op":"INSERT"`}, {`"op":"STATEMENT",`, ``}, {`"type":"TRUNCATE"`, `"type":"DELETE"`},
		{`"fill":"0.20"`, `"fill":0.20`}, {`"gone":true`, `"went":true`}, {`"unstated":true`, `"unstated":1`},
	},
	"canal-json-strict": {
		{`"type":"INSERT"`, `"type":"PARTIAL_INSERT"`}, {`"type":"UPDATE"`, `"type":"INSERT"`}, {`"id":"1"`, `"id":1`},
		{`000,"gtid"`, `001,"gtid"`}, {`"isDdl":false`, `"isDdl":false,"_tidemark":{}`},
		{`"type":"OVERFLOW"`, `"type":"INSERT"`}, {`"type":"ERASE"`, `"type":"DROP"`},
	},
	"canal-columns": {
		{`"event":"i"`, `"event":"c"`}, {`"v":"1",`, ``}, {`"v":"1"`, `"v":1`}, {`"origin_val"`, `"old_val"`}, {`"binlog":"`, `"binlog":"x`},
		{`"event":"overflow"`, `"event":"i"`}, {`"event":"partial_u"`, `"event":"overflow"`},
	},
	"debezium-json": {
		{`"op":"c"`, `"op":"u"`}, {`"op":"d"`, `"op":"c"`}, {`"op":"r"`, `"op":"x"`}, {`"snapshot":"true"`, `"snapshot":true`},
		{`"transaction":null`, `"transaction":null,"gsn":1`}, {`"op":"overflow"`, `"op":"d"`}, {`"op":"partial_u"`, `"op":"partial_c"`},
	},
	"details":          {{`"op":"INSERT"`, `"op":"DDL"`}, {`"epoch":`, `"epoch":-`}, {`"keyChange"`, `"keyChanged"`}},
	"overflow":         {{`"pieces":`, `"parts":`}},
	"table-definition": {{`"format":1`, `"format":2`}, {`"key":[0]`, `"key":["id"]`}, {`"nullable"`, `"null"`}, {`"shard":`, `"part":`}},
}

func TestEveryRecordSatisfiesItsJSONSchemaAndNoDamagedOneDoes(t *testing.T) {
	t.Parallel()
	published(t)
	compiler, schemas := jsonschema.NewCompiler(), map[string]*jsonschema.Schema{}
	for name := range schemaDamages {
		schema, err := compiler.Compile(schemaFile(name))
		must(t, err)
		schemas[name] = schema
	}
	validate := func(t *testing.T, d document) error {
		parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(d.text))
		must(t, err)
		return schemas[d.schema].Validate(parsed)
	}
	for _, f := range feeds() {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			documents, err := f.documents(t.Context())
			must(t, err)
			counts := map[string]int{}
			for _, d := range documents {
				if err := validate(t, d); err != nil {
					t.Fatalf("%v\nin %.2000s", err, d.text)
				}
				counts[d.schema]++
			}
			t.Log(counts)
			damaged := []string{"table-definition", "overflow"}
			if f.format != "avro" {
				damaged = append(damaged, f.format)
			}
			if f.format != "avro" && f.format != "canal-json" {
				damaged = append(damaged, "details")
			}
			for _, name := range damaged {
				for _, edit := range schemaDamages[name] {
					at := slices.IndexFunc(documents, func(d document) bool { return d.schema == name && strings.Contains(d.text, edit[0]) })
					if at < 0 {
						t.Errorf("no %s has %s", name, edit[0])
					} else if validate(t, document{name, strings.Replace(documents[at].text, edit[0], edit[1], 1)}) == nil {
						t.Errorf("%s allows %s in the place of %s", name, edit[1], edit[0])
					}
				}
			}
		})
	}
}

// A member that the workload never has would otherwise be missing from a schema unnoticed.
func TestTheJSONSchemasNameEveryMemberOfTheirGoTypes(t *testing.T) {
	t.Parallel()
	for path, of := range map[string]any{
		"common $defs table":                               change.Definition{},
		"common $defs column":                              change.Column{},
		"canal-json $defs effect":                          change.Effect{},
		"canal-json $defs effect properties columns items": change.ColumnEffect{},
		"overflow": topic.Overflow{},
	} {
		steps := strings.Fields(path + " properties")
		text, err := os.ReadFile(schemaFile(steps[0]))
		must(t, err)
		var members map[string]any
		must(t, json.Unmarshal(text, &members))
		for _, step := range steps[1:] {
			members, _ = members[step].(map[string]any)
		}
		var want []string
		for field := range reflect.TypeOf(of).Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "-" && field.IsExported() {
				want = append(want, name)
			}
		}
		slices.Sort(want)
		if got := slices.Sorted(maps.Keys(members)); !slices.Equal(got, want) {
			t.Errorf("%s has %v, and %T has %v", path, got, of, want)
		}
	}
}
