package pipeline_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// expectRecords compares the records as "topic key type database.table", with @ for the pipe's name.
func (p *pipe) expectRecords(records []published, want ...string) {
	p.t.Helper()
	var got []string
	for _, m := range records {
		got = append(got, strings.ReplaceAll(fmt.Sprintf("%s %s %s %s.%s", m.topic, m.key, m.Type, m.Database, m.Table), p.name, "@"))
	}
	if !slices.Equal(got, want) {
		p.t.Errorf("the records are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestPartialRowsAndTheirStatementsKeepTheLedgersSums(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.loader()
	p.exec(`CREATE TABLE t (a INT, b INT DEFAULT 5, v INT, doc JSON, PRIMARY KEY (a, b));
		SET binlog_row_image = MINIMAL, binlog_row_value_options = PARTIAL_JSON, binlog_rows_query_log_events = ON;
		INSERT INTO t (a, doc) VALUES (1, '{"k": "a long enough text"}');
		UPDATE t SET v = 3;
		UPDATE t SET v = NULL, doc = JSON_SET(doc, '$.k', 'x');
		UPDATE t SET a = 2;
		DELETE FROM t`)
	e := p.gather()
	must(t, e.check())
	p.expectRecords(e.kafkaByGSN()[1:],
		`@.@ ["main","@","t"] PARTIAL_INSERT @.t`,
		`@.@ ["main","@","t","1","5"] PARTIAL_UPDATE @.t`,
		`@.@ ["main","@","t","1","5"] PARTIAL_UPDATE @.t`,
		`@.@ ["main","@","t","1","5"] PARTIAL_DELETE @.t`,
		`@.@ ["main","@","t","2","5"] PARTIAL_INSERT @.t`,
		`@.@ ["main","@","t","2","5"] PARTIAL_DELETE @.t`)
	p.expectQuery("SELECT op, key, before, after, left(statement, 18) FROM @.history WHERE gsn > 1 ORDER BY gsn FORMAT TSVRaw", strings.ReplaceAll(
		`INSERT|||{"a":"1","doc":"{\"k\": \"a long enough text\"}"}|INSERT INTO t (a, 
UPDATE|["1","5"]|{"a":"1","b":"5"}|{"a":"1","b":"5","v":"3"}|UPDATE t SET v = 3
UPDATE|["1","5"]|{"a":"1","b":"5"}|{"a":"1","b":"5","v":null}|UPDATE t SET v = N
DELETE|["1","5"]|{"a":"1","b":"5"}||UPDATE t SET a = 2
INSERT|["2","5"]||{"a":"2","b":"5"}|UPDATE t SET a = 2
DELETE|["2","5"]|{"a":"2","b":"5"}||DELETE FROM t`, "|", "\t"))
}

func TestEqualKeysOfShardsAndSourcesShareATopicAndStayApart(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL).withKafkasOwnLimit()
	entry := func(name, database string) string {
		return fmt.Sprintf("- {name: %s, url: '%s', include: '%s.*'}\n", name, p.mysql.SourceURL(), p.name+database)
	}
	p.exec(strings.ReplaceAll("CREATE DATABASE @_1; CREATE DATABASE @_2", "@", p.name))
	file := p.sourcesFile(entry("main", "_*"), entry("other", "_1"))
	p.captureAll(file, "--shards", "auto")
	p.loader()
	p.exec(strings.ReplaceAll(`CREATE TABLE @_1.t_7 (id INT PRIMARY KEY, v LONGBLOB); CREATE TABLE @_2.t_8 LIKE @_1.t_7;
		INSERT INTO @_1.t_7 VALUES (1, REPEAT(x'00', 400000)); INSERT INTO @_2.t_8 VALUES (1, 'small'); TRUNCATE @_2.t_8`, "@", p.name))
	e := p.gather()
	must(t, e.check())
	p.expectRecords(e.kafkaByGSN(),
		`@-notices.@ ["main","@_1","t_7"] QUERY @_1.t_7`,
		`@-notices.@ ["main","@_2","t_8"] QUERY @_2.t_8`,
		`@.@ ["main","@_1","t_7","1"] OVERFLOW @_1.t_7`,
		`@.@ ["main","@_2","t_8","1"] INSERT @_2.t_8`,
		`@-notices.@ ["main","@_2","t_8"] TRUNCATE @_2.t_8`)
	p.source = "other"
	e = p.gather()
	must(t, e.check())
	p.expectRecords(e.kafkaByGSN(), `@-notices.@ ["other","@_1","t_7"] QUERY @_1.t_7`, `@.@ ["other","@_1","t_7","1"] OVERFLOW @_1.t_7`)
	p.expectQuery(`SELECT groupArray(concat(source, ' ', op, ' ', replace(shard_database, '@', ''), '.', shard_table))
		FROM (SELECT * FROM @.history WHERE database = '@' AND table = 't' ORDER BY source, gsn)`,
		"['main DDL _1.t_7','main DDL _2.t_8','main INSERT _1.t_7','main INSERT _2.t_8','main TRUNCATE _2.t_8','other DDL _1.t_7','other INSERT _1.t_7']")
	p.quality().await("ready", "t", time.Now(), "")
}
