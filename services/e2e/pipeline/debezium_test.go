package pipeline_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

const everyTypeForDebezium = `SET sql_mode = '', time_zone = '+00:00';
CREATE TABLE t (id INT, k VARCHAR(9), i8 TINYINT, u8 TINYINT UNSIGNED, i16 SMALLINT, u16 SMALLINT UNSIGNED, i24 MEDIUMINT, u24 MEDIUMINT UNSIGNED,
	u32 INT UNSIGNED, i64 BIGINT, u64 BIGINT UNSIGNED, d DECIMAL(10,2), wide DECIMAL(65,30), f FLOAT, g DOUBLE, b1 BIT(1), b13 BIT(13), b64 BIT(64), y YEAR,
	day DATE, tm TIME, tm6 TIME(6), dt DATETIME, dt3 DATETIME(3), dt6 DATETIME(6), ts TIMESTAMP NULL, ts3 TIMESTAMP(3) NULL,
	nday DATE NOT NULL, ndt DATETIME NOT NULL, nts TIMESTAMP NOT NULL,
	c CHAR(5), txt TEXT, l VARCHAR(9) CHARSET latin1, bin BINARY(4), vb VARBINARY(9), bl BLOB, e ENUM('a','b,c'), s SET('x','y','z'), j JSON, geo GEOMETRY, p POINT,
	PRIMARY KEY (id, k));
INSERT INTO t VALUES
	(1, 'a', -128, 255, -32768, 65535, -8388608, 16777215, 4294967295, -9223372036854775808, 9223372036854775807, -12.5, 12345678901234567890123456789012345.5, 1.1, 1e21, 1, 4097, 1 << 63, 2027,
	'1000-01-01', '-838:59:59', '12:00:00.000001', '9999-12-31 23:59:59', '1969-12-31 23:59:59.120', '2027-01-02 03:04:05.678901', '2027-01-02 03:04:05', '2027-01-02 03:04:05.120',
	'2027-01-02', '2027-01-02 03:04:05', '2027-01-02 03:04:05',
	'ab', '数据 "\\\n', 'é', x'4100', x'00FF', x'80', 'b,c', 'x,z', '"text"', ST_GeomFromText('LINESTRING(0 0, 1 1)'), ST_GeomFromText('POINT(1 2.5)', 3857)),
	(2, '', 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 16777216, 3, 0, 0, 0, 0,
	0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, '', '', '', '', '', '', 'a', '', '1', NULL, POINT(0, 0));
INSERT INTO t (id, k) VALUES (3, 'nulls');
UPDATE t SET i8 = 1, ts3 = '2027-01-02 03:04:05' WHERE id = 1;
UPDATE t SET id = 4 WHERE id = 2;
DELETE FROM t WHERE id = 3;
CREATE TABLE keyless (v INT);
INSERT INTO keyless VALUES (1), (2); DELETE FROM keyless WHERE v = 1; TRUNCATE keyless; INSERT INTO keyless VALUES (3)`

// flatten adds each value of a document under its path. Numbers are compared by value.
func flatten(into map[string]string, path string, v any) {
	switch v := v.(type) {
	case map[string]any:
		for name, member := range v {
			flatten(into, path+"."+name, member)
		}
	case []any:
		for i, item := range v {
			flatten(into, fmt.Sprint(path, "[", i, "]"), item)
		}
	case json.Number:
		into[path] = string(v)
		if number, _ := v.Float64(); strings.ContainsAny(string(v), ".eE") {
			into[path] = fmt.Sprint("float ", number)
		}
	case string:
		into[path] = strconv.Quote(v)
	default:
		into[path] = fmt.Sprint(v)
	}
}

// flatRecords returns all that a reader can see of a topic's records, but for what must differ.
func (p *pipe) flatRecords(client *kgo.Client, name string) (records []map[string]string, err error) {
	err = p.scan(client, name, 0, func(r *kgo.Record) error {
		flat, parts := map[string]string{}, map[string][]byte{"key": r.Key, "value": r.Value}
		for _, h := range r.Headers {
			if !strings.HasPrefix(h.Key, "tidemark.") {
				parts[h.Key] = h.Value
			}
		}
		for name, part := range parts {
			var document any
			reader := json.NewDecoder(strings.NewReader(string(part)))
			if reader.UseNumber(); part != nil {
				must(p.t, reader.Decode(&document))
			}
			flatten(flat, name, document)
		}
		for path := range flat {
			switch strings.Replace(path, ".payload", "", 1) {
			case "value.ts_ms", "value.ts_us", "value.ts_ns", "value.source.version":
				flat[path] = "any"
			}
		}
		records = append(records, flat)
		return nil
	})
	return records, err
}

// sameForAReader allows the differences that the manual lists.
func sameForAReader(ours, theirs, prefix string) bool {
	if kind, routed := strings.CutPrefix(theirs, `"`+prefix+"-peer."); routed { // our schemas are named as before routing
		return strings.HasPrefix(ours, `"`+prefix+".") && strings.HasSuffix(ours, "."+kind)
	}
	return ours == theirs || ours == "0" && theirs == "1900" // the YEAR 0000
}

func TestDebeziumsOwnRecordsAreTheSame(t *testing.T) {
	t.Parallel()
	needsRealKafka(t)
	server := ownMySQL(t, testbed.MySQLOptions{GTID: true})
	p := newPipe(t, server)
	p.exec("FLUSH BINARY LOGS")
	start, err := server.LogEnd(t.Context())
	must(t, err)
	p.exec(everyTypeForDebezium)
	peer, err := testbed.StartDebezium(t.Context(), testbed.DebeziumOptions{Dir: t.TempDir(), Broker: p.kafka.Addr, JVM: []string{"-Xmx512m", "-XX:TieredStopAtLevel=1"}})
	must(t, err)
	t.Cleanup(peer.Kill)

	for i, options := range []map[string]string{
		{},
		{"schemas.enable": "true", "bigint.unsigned.handling.mode": "precise", "tombstones.on.delete": "false"},
		{"schemas.enable": "true", "decimal.handling.mode": "string"},
		{"decimal.handling.mode": "double"},
	} {
		name := fmt.Sprint(p.name, "x", i)
		args := []string{"--namespace", name, "--start", start.File + ":4", "--partitions", "1", "--format", "debezium-json", "--debezium", "topic.prefix=" + name}
		settings := map[string]string{
			"database.include.list": p.name, "database.server.id": fmt.Sprint(100 + i),
			"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1",
			"transforms": "one", "transforms.one.type": "io.debezium.transforms.ByLogicalTableRouter",
			"transforms.one.topic.regex": ".*", "transforms.one.topic.replacement": name + "-peer",
		}
		for option, value := range options {
			args, settings[option] = append(args, "--debezium", option+"="+value), value
		}
		for _, converter := range []string{"key.converter", "value.converter", "header.converter"} {
			settings[converter], settings[converter+".schemas.enable"] = "org.apache.kafka.connect.json.JsonConverter", fmt.Sprint(options["schemas.enable"] != "")
		}
		must(t, peer.Connect(t.Context(), name, server, start.File, settings))
		p.capture(args...)
		var ours, theirs []map[string]string
		client := p.client()
		for topic, records := range map[string]*[]map[string]string{name + "." + p.name: &ours, name + "-peer": &theirs} {
			eventually(t, func() (err error) {
				if *records, err = p.flatRecords(client, topic); err != nil || !strings.Contains(fmt.Sprint(*records), "after.v:3") {
					return peer.Explain(fmt.Errorf("%s lacks the last row: %w", topic, err))
				}
				return nil
			})
		}
		if len(ours) != len(theirs) {
			t.Errorf("with %v there are %d records, and Debezium has %d", options, len(ours), len(theirs))
		}
		for n := range min(len(ours), len(theirs)) {
			both := maps.Clone(ours[n])
			maps.Copy(both, theirs[n])
			for _, path := range slices.Sorted(maps.Keys(both)) {
				if !sameForAReader(ours[n][path], theirs[n][path], name) {
					t.Errorf("with %v, %s of record %d is %s, and Debezium's %s", options, path, n, ours[n][path], theirs[n][path])
				}
			}
		}
	}
}
