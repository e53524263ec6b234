package pipeline_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

// replayShards rebuilds one physical database from the topics and from history,
// and compares both with MySQL.
func (p *pipe) replayShards(database string) {
	p.t.Helper()
	e := p.gather()
	must(p.t, e.check())
	var fromKafka, fromHistory oracle.Replay
	for _, m := range e.kafkaByGSN() {
		if m.Database == database {
			must(p.t, replayPublished(&fromKafka, m))
		}
	}
	for line := range strings.Lines(p.query(fmt.Sprintf(`SELECT op, shard_table AS table, before, after FROM @.history
		WHERE source = '%s' AND shard_database = '%s' ORDER BY gsn SETTINGS prefer_column_name_to_alias = 1 FORMAT JSONEachRow`, p.source, database))) {
		var row stored
		must(p.t, json.Unmarshal([]byte(line), &row))
		must(p.t, replayStored(&fromHistory, row))
	}
	want, err := oracle.Select(p.t.Context(), p.mysql.DB, database)
	must(p.t, err)
	if diff := cmp.Or(oracle.Diff(want, fromKafka.Tables()), oracle.Diff(want, fromHistory.Tables())); diff != "" {
		p.t.Errorf("the shards in %s differ:\n%s", database, diff)
	}
}

// awaitDrift waits for the odd shards, as "source/table +has -lacks".
func (j *judge) awaitDrift(want string) {
	j.t.Helper()
	eventually(j.t, func() error {
		var status tidemarkv1.StatusResponse
		_, body, err := j.get("/v1/status")
		if err := cmp.Or(err, protojson.Unmarshal(body, &status)); err != nil {
			return err
		}
		var odd []string
		for _, drift := range status.GetSchemaDrifts() {
			for _, group := range drift.GetGroups()[1:] {
				for _, shard := range group.GetShards() {
					odd = append(odd, fmt.Sprintf("%s/%s +%v -%v", shard.GetSource(), shard.GetTable(), group.GetHas(), group.GetLacks()))
				}
			}
		}
		if got := strings.Join(odd, ", "); got != want {
			return fmt.Errorf("the odd shards are %q, want %q", got, want)
		}
		return nil
	})
}

func TestShardsOfTwoSourcesFeedOneLogicalTable(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	east, west := p.sibling("east", sharedMySQL), p.sibling("west", sharedMySQL)
	const create = "CREATE TABLE orders_0 (id INT PRIMARY KEY, v INT); CREATE TABLE orders_1 LIKE orders_0"
	inEast, inWest := p.name+"_00", p.name+"_01"
	p.exec("CREATE DATABASE " + inEast + "; CREATE DATABASE " + inWest)
	p.execIn(inEast, create)
	capture := p.captureAll(p.sourcesFile(east.entry("@_00.*"), west.entry("@_01.*")), "--shards", "auto")
	p.loader()
	j := p.quality()
	j.await("ready", "orders", time.Now(), "")

	// West has no shard yet, and may have made one that nobody has heard of.
	p.operate(0, "pause", "west")
	awaitGauge(t, capture, "tidemark_capture_paused", 1)
	p.execIn(inWest, create)
	for i, database := range []string{inEast, inWest} {
		p.execIn(database, fmt.Sprintf("INSERT INTO orders_0 VALUES (1, %d0); INSERT INTO orders_1 VALUES (1, %[1]d1), (2, 2); UPDATE orders_0 SET v = v + 100", i))
	}
	p.execIn(inWest, "DELETE FROM orders_1 WHERE id = 1")
	written := time.Now()
	j.await("needs_operator", "orders", written, "")
	p.operate(0, "resume", "west")
	j.await("ready", "orders", written, "")
	p.expectQuery(`SELECT database, table, uniqExact(source, shard_database, shard_table) FROM @.history WHERE key = '["1"]' GROUP BY ALL`, p.name+"\torders\t4")
	east.replayShards(inEast)
	west.replayShards(inWest)
	keys := map[string]bool{}
	for _, m := range p.published() {
		if m.Type == "INSERT" && m.topic == p.namespace.Data(p.name) {
			keys[m.key] = true
		}
	}
	if len(keys) != 6 {
		t.Errorf("six rows have these keys in the logical topic: %v", keys)
	}
	for _, physical := range []string{"@_00.orders_1", "@_01.*", "@.orders_1"} {
		status, body, err := j.get("/v1/ready?table=" + physical + "&until=" + stamp(written))
		if hint := "is a shard of " + p.name + ".orders"; err != nil || status != http.StatusNotFound || strings.Contains(string(body), hint) != (physical != "@.orders_1") {
			t.Errorf("%s gives %d %s (%v)", physical, status, body, err)
		}
	}

	p.execIn(inWest, "ALTER TABLE orders_1 MODIFY v BIGINT")
	const odd = "west/orders_1 +[v bigint] -[v int]"
	j.awaitDrift(odd)
	j.await("ready", "orders", time.Now(), "")
	expectPhrases(t, j.command(0, "status"), "The shards of "+p.name+".orders differ", inWest+".orders_1 on west", "+ v bigint", "- v int")
	// With the ledger gone, only what quality has saved can tell.
	p.operate(0, "pause", "west")
	awaitGauge(t, capture, "tidemark_capture_paused", 1)
	p.awaitQuery("SELECT count() > 0 FROM @.quality_progress WHERE source = 'west' AND position(message, 'v bigint') > 0", "1")
	j.Kill()
	p.expireLedger("west")
	j = p.quality()
	j.awaitDrift(odd)
	awaitGauge(t, j.Service, "tidemark_quality_drifted_tables", 1)

	p.execIn(inEast, "ALTER TABLE orders_0 MODIFY v BIGINT; ALTER TABLE orders_1 MODIFY v BIGINT")
	j.awaitDrift("west/orders_0 +[v int] -[v bigint]")
	p.execIn(inWest, "DROP TABLE orders_0")
	p.operate(0, "resume", "west")
	j.awaitDrift("")
}

func TestShardsAlteredOneByOneStayApart(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture("--shards", "auto")
	p.loader()
	c := loadCases(t, "schema")["shards-altered-one-by-one"]
	database := p.runCase(c)
	must(t, p.gather().check())
	p.expectQuery("SELECT table, shard_table, op, after FROM @.history WHERE op != 'DDL' ORDER BY gsn", strings.Join([]string{
		"orders\torders_0\tINSERT\t" + `{"id":"1","v":"10"}`,
		"orders\torders_1\tINSERT\t" + `{"id":"1","v":"11"}`,
		"orders\torders_1\tINSERT\t" + `{"id":"2","v":"12"}`,
		"orders\torders_0\tTRUNCATE\t",
	}, "\n"))
	// The default of a new column reaches old rows without a row event.
	p.execIn(database, "UPDATE orders_1 SET v = v + 1; UPDATE orders_1 SET v = v - 1")
	p.gather()
	var rows []oracle.Row
	for line := range strings.Lines(p.query("SELECT argMax(after, gsn) FROM @.history WHERE shard_table = 'orders_1' AND after != '' GROUP BY key")) {
		var row oracle.Row
		must(t, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	if diff := oracle.Diff(c.Want, map[string][]oracle.Row{"orders_0": nil, "orders_1": rows}); diff != "" {
		t.Error(diff)
	}
}
