package pipeline_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// otherFormats has the flags of each format but the default, some with several settings.
var otherFormats = [][]string{
	{"--format", "avro"},
	{"--format", "canal-columns"},
	{"--format", "canal-json-strict"},
	{"--format", "canal-json-strict", "--canal-time-zone", "America/New_York"},
	{"--format", "debezium-json"},
	{"--format", "debezium-json", "--debezium", "decimal.handling.mode=double,schemas.enable=true"},
}

// beside returns a deployment of its own that reads the same MySQL.
func (p *pipe) beside(suffix string) *pipe {
	other := *p
	other.name += suffix
	other.namespace = topic.Namespace(other.name)
	return &other
}

// formatsInTopics counts the records of the data topics by their format.
func (p *pipe) formatsInTopics() map[string]int {
	counts, client := map[string]int{}, p.client()
	topics, err := kadm.NewClient(client).ListTopics(p.t.Context())
	must(p.t, err)
	topics.EachPartition(func(d kadm.PartitionDetail) {
		if strings.HasPrefix(d.Topic, p.name+".") {
			must(p.t, p.scan(client, d.Topic, d.Partition, func(r *kgo.Record) error {
				name := strings.TrimSuffix(string(topic.Header(r, topic.HeaderFormat)), "/1")
				if counts[name]++; topic.Header(r, topic.HeaderOverflow) != nil {
					counts["stubs"]++
				}
				return nil
			}))
		}
	})
	return counts
}

// awaitHistory returns all that history has which does not depend on when capture ran.
func (p *pipe) awaitHistory() []string {
	p.t.Helper()
	p.awaitQuery(fmt.Sprint("SELECT uniqExact(gsn) = ", last(p.awaitCapture()).GetGsn(), " FROM @.history"), "1")
	p.expectQuery("SELECT count() FROM @.rejects", "0")
	return strings.Split(p.query(`SELECT * EXCEPT (epoch, time, loaded_at, before, after), left(before, 2000), left(after, 2000), xxh3(before), xxh3(after)
		FROM @.history ORDER BY gsn`), "\n")
}

// expectAudited waits until quality has recomputed every change, and found nothing wrong.
func (p *pipe) expectAudited(table string) {
	p.t.Helper()
	j := p.quality("--auto-repair=false", "--auto-heal=false")
	j.command(0, "ready", table, "--until", time.Now().Format(time.RFC3339Nano), "--wait", patience.String())
	if incidents := j.command(0, "incidents", "--json"); strings.Contains(incidents, `"history"`) {
		p.t.Errorf("the audit found %s", incidents)
	}
	j.Kill()
}

func TestEveryFormatGivesTheSameHistory(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true}))
	p.exec("FLUSH BINARY LOGS")
	start, err := p.mysql.LogEnd(t.Context())
	must(t, err)
	// The cases will share one topic, to spare the broker thousands of partitions.
	cases := loadCases(t, "values", "keys", "schema", "unlogged")
	delete(cases, "statement-format") // which withholds readiness from every table
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		p.runCase(cases[name])
	}
	p.exec(strings.Join(oracle.RandomWorkload(6, p.caseDatabase("random")), ";\n"))
	p.exec(chainedAES + `SET binlog_rows_query_log_events = ON; CREATE TABLE large (id INT PRIMARY KEY, v LONGBLOB, w LONGTEXT);
		INSERT INTO large VALUES (1, 'small', NULL), (2, ` + noise(1<<20) + `, NULL), (3, NULL, REPEAT('x', 1100000)), (4, REPEAT(x'00', 300000), NULL);
		UPDATE large SET id = id + 10; UPDATE large SET id = 21, v = ` + noise(1<<20) + ` WHERE id = 11; UPDATE large SET id = 22, v = NULL WHERE id = 12;
		DELETE FROM large WHERE id > 13; CREATE TABLE last (id INT PRIMARY KEY); INSERT INTO last VALUES (1)`)

	run := func(own *pipe, flags ...string) []string {
		own.withKafkasOwnLimit()
		args := []string{"--source", p.mysql.SourceURL(), "--include", p.name + "*.*", "--start", start.File + ":4", "--topic-name", p.name + "=" + own.name}
		for name := range cases {
			args = append(args, "--topic-name", p.caseDatabase(name)+"=cases")
		}
		capture, loader := own.ready(own.launch("capture", slices.Concat(own.kafkaArgs(), args, flags)...)), own.loader()
		defer capture.Kill()
		defer loader.Kill()
		history := own.awaitHistory()
		own.expectAudited(p.name + ".last")
		return history
	}
	want := run(p)
	for i, flags := range otherFormats {
		own := p.beside(fmt.Sprint("f", i))
		got := run(own, flags...)
		if counts := own.formatsInTopics(); counts[flags[1]] < 300 || counts["stubs"] < 4 || counts["canal-json"] > 0 {
			t.Errorf("with %s the data topics have %v", flags, counts)
		}
		for n := range min(len(got), len(want)) {
			if got[n] != want[n] {
				t.Fatalf("with %s history has\n%s\nand with canal-json\n%s", flags, got[n], want[n])
			}
		}
		if len(got) != len(want) {
			t.Errorf("with %s history has %d changes, and with canal-json %d", flags, len(got), len(want))
		}
	}
}

func TestTheFormatChangesOnARunningTopic(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	other := p.name + "_other"
	p.exec("CREATE DATABASE " + other + "; CREATE TABLE " + other + `.t (id INT PRIMARY KEY);
		CREATE TABLE t (id INT PRIMARY KEY, n INT, e ENUM('a', 'b'), at TIMESTAMP(3) NULL, d DECIMAL(6,2)); INSERT INTO t (id, n) VALUES (0, 0)`)
	p.loader("--mirror", p.name+".*")
	for i, flags := range otherFormats {
		flags = slices.Clone(flags)
		flags[1] = p.name + "=" + flags[1]
		capture := p.capture(append(flags, "--start", "snapshot")...)
		p.exec(fmt.Sprintf(`INSERT INTO t VALUES (%d, 0, 'b', NOW(3), -1.5), (100, 0, 'a', NULL, 0); UPDATE t SET n = n + 1; UPDATE t SET id = %d WHERE id = 100;
			DELETE FROM t WHERE id = %d; INSERT INTO %s.t VALUES (%[1]d)`, i+1, i+50, i+49, other))
		p.awaitCapture()
		p.exec("UPDATE t SET d = n")
		capture.Kill()
	}
	p.capture()
	p.awaitHistory()
	p.quality().await("ready", "t", time.Now(), "&stage=mirror")
	if out, code := runCommand(t, nil, append(p.kafkaArgs(), "verify", p.name+".t", "--source", p.mysql.SourceURL(), "--clickhouse", p.clickhouse.URL(p.name))...); code != 0 {
		t.Errorf("the mirror differs from MySQL: %s", out)
	}
	counts := p.formatsInTopics()
	for _, flags := range otherFormats {
		if counts[flags[1]] == 0 || counts["canal-json"] < len(otherFormats) {
			t.Fatalf("the data topics have %v", counts)
		}
	}
}

// A row that is gone is deleted as consumers last saw it, which may be before an ALTER that no log had.
func TestGoneRowsOfAnEarlierTypeInEachFormat(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec(`CREATE TABLE t (id INT PRIMARY KEY, d DECIMAL(8,4), at DATETIME(3), n INT); CREATE TABLE u (id DECIMAL(8,4) PRIMARY KEY, n INT)`)
	p.loader()
	var want []string
	for _, name := range []string{"canal-json", "debezium-json", "canal-json-strict", "avro"} {
		capture := p.capture("--format", name)
		for _, gone := range []struct{ table, key, last, want string }{
			{"t", `["1"]`, `{"d":"1.50","at":"2020-01-02 03:04:05","n":"7"}`, `{"id":"1","d":"1.5000","at":"2020-01-02 03:04:05.000","n":"7"}`},
			{"t", `["2"]`, `{"d":"1.23456","at":"2020-01-02","n":"seven"}`, `{"id":"2"}`},
			// Consumers have the row under this key, and under no other spelling of it.
			{"u", `["1.50"]`, `{"n":"7"}`, `{"id":"1.50","n":"7"}`},
		} {
			answer := p.askCapture(&tidemarkv1.SnapshotRequest{
				Shards: []*tidemarkv1.TableName{{Database: p.name, Table: gone.table}}, Rows: []*tidemarkv1.RereadRow{{Key: gone.key, Last: gone.last}},
			})
			if want = append(want, gone.want); answer.GetDeleted() != 1 {
				t.Fatalf("in %s the answer is %v", name, answer)
			}
		}
		capture.Kill()
	}
	p.capture()
	p.awaitHistory()
	p.expectQuery("SELECT before FROM @.history WHERE op = 'DELETE' ORDER BY gsn FORMAT TSVRaw", strings.Join(want, "\n"))
}

func TestFormatSettingsThatWouldDoNothing(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	shard := p.name + "_1"
	p.exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE DATABASE " + shard + "; CREATE TABLE " + shard + ".t LIKE t")
	for _, test := range []struct {
		want  string
		flags []string
	}{
		{"write " + p.name + "=avro", []string{"--format", strings.ToUpper(p.name) + "=avro"}},
		{"write " + p.name + "=avro", []string{"--format", p.name + ".*=avro"}},
		{"write " + p.name + "=avro", []string{"--format", p.name + "*=avro"}},
		{"write " + p.name + "=avro", []string{"--format", shard + "=avro", "--shards", "auto"}},
		{"write " + p.name + "=other", []string{"--topic-name", p.name + ".t=other"}},
		{"no database has the format canal-json-strict", []string{"--format", "canal-json", "--canal-time-zone", "Asia/Shanghai"}},
		{"no database has the format canal-json-strict", []string{"--canal-partition-hash", `.*\..*:$pk$`}},
		{"no database has the format debezium-json", []string{"--format", "avro", "--debezium", "schemas.enable=true"}},
	} {
		for _, command := range [][]string{{"check"}, {"capture", "--listen", "127.0.0.1:0"}} {
			if out, code := runCommand(t, nil, append(command, p.captureArgs(test.flags...)...)...); code == 0 || !strings.Contains(out, test.want) {
				t.Fatalf("%s %s: want %q, got the exit code %d and:\n%s", command, test.flags, test.want, code, out)
			}
		}
	}
	// A database may be created later.
	const warning = `format names the database`
	for database, warned := range map[string]bool{"later": true, shard: false} {
		if out, code := runCommand(t, nil, append([]string{"check"}, p.captureArgs("--format", database+"=avro")...)...); code != 0 || strings.Contains(out, warning) != warned {
			t.Errorf("for %s the exit code is %d, with:\n%s", database, code, out)
		}
	}
	expectPhrases(t, p.capture("--format", "later=avro").Log(), warning)
}

func TestAnUnknownFormatIsRefused(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{"json": "avro, canal-columns, canal-json, canal-json-strict, debezium-json", "avro,canal-json": "shop=canal-json", "=avro": "database=name"} {
		out, code := runCommand(t, nil, "capture", "--format", flag)
		if expectPhrases(t, out, want); code == 0 {
			t.Errorf("--format %s was taken", flag)
		}
	}
}
