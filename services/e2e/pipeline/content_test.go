package pipeline_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var seeds = flag.Int("seeds", 12, "how many random workloads to run through the pipeline")

// loadSakila skips the test if the sample database is not there.
func (p *pipe) loadSakila() {
	root, err := testbed.RepositoryRoot()
	must(p.t, err)
	folder := filepath.Join(root, "..", "shared", "data", "sakila")
	if _, err := os.Stat(folder); err != nil {
		p.t.Skipf("the Sakila sample database is not in %s", folder)
	}
	for _, name := range []string{"sakila-mv-schema.sql", "sakila-mv-data.sql"} {
		script, err := os.ReadFile(filepath.Join(folder, name))
		must(p.t, err)
		p.exec(string(script))
	}
}

func TestSakilaArrivesWhole(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{}))
	p.loadSakila()
	p.capture("--include", "sakila.*", "--start", "earliest")
	p.loader()
	p.verify("sakila")
	p.expectQuery("SELECT uniqExact(table), countIf(table = 'rental') FROM @.history WHERE op = 'INSERT'", "16\t16044")
}

func TestRandomTablesAndRowsReplayToSelect(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.loader()
	var databases []string
	for seed := range int64(*seeds) {
		database := fmt.Sprintf("%s_seed%d", p.name, seed)
		databases = append(databases, database)
		conn, err := p.mysql.DB.Conn(t.Context())
		must(t, err)
		compression := fmt.Sprint("SET SESSION binlog_transaction_compression = ", seed%2)
		for _, statement := range append([]string{compression}, oracle.RandomWorkload(seed, database)...) {
			_, err := conn.ExecContext(t.Context(), statement)
			must(t, err)
		}
		_, err = conn.ExecContext(t.Context(), "SET SESSION binlog_transaction_compression = 0")
		must(t, err)
		must(t, conn.Close())
	}
	p.verify(databases...)
}

func TestEachRowNamesTheDefinitionOfItsDay(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	must(t, p.capture().Stop())
	p.exec(`CREATE TABLE t (id INT PRIMARY KEY, a INT); INSERT INTO t VALUES (1, 1);
		ALTER TABLE t ADD b ENUM('x') FIRST; INSERT INTO t VALUES ('x', 2, 2);
		ALTER TABLE t DROP b; INSERT INTO t VALUES (3, 3);`)
	capture := p.capture()
	p.awaitCapture()
	must(t, capture.Stop())
	p.exec("INSERT INTO t VALUES (4, 4); RENAME TABLE t TO u")
	p.capture()
	p.loader()
	e := p.gather()
	must(t, e.check())
	if got, want := e.notices(p.name), []string{"DDL t", "DDL t", "DDL t", "DDL t", "DDL u"}; !slices.Equal(got, want) {
		t.Errorf("the notices are %q, want %q", got, want)
	}
	p.expectQuery(`SELECT after, JSONLength(definition, 'columns') FROM @.history JOIN @.definitions ON version = table_version ORDER BY gsn`,
		`{"id":"1","a":"1"}	2`+"\n"+`{"b":"x","id":"2","a":"2"}	3`+"\n"+`{"id":"3","a":"3"}	2`+"\n"+`{"id":"4","a":"4"}	2`)
	ends, err := p.admin().ListEndOffsets(t.Context(), p.namespace.Schemas())
	must(t, err)
	if n := ends[p.namespace.Schemas()][0].Offset; n != 2 {
		t.Errorf("two definitions were published as %d records", n)
	}
}

func TestOnlySelectedTablesAndNoSecretsArePublished(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{}))
	odd := p.name + " 数据'/.."
	p.ready(p.launch("capture", append(p.kafkaArgs(), "--source", p.mysql.SourceURL(), "--start", "latest", "--exclude", "*.private_*", "--topic-name", p.name+"=renamed")...))
	p.loader()
	p.exec("CREATE USER u IDENTIFIED BY 'hunter2'; GRANT SELECT ON *.* TO u; CREATE SERVER s FOREIGN DATA WRAPPER mysql OPTIONS (PASSWORD 'hunter2');" +
		"CREATE TABLE private_a (v TEXT); INSERT INTO private_a VALUES ('hunter2'); CREATE TABLE t (v TEXT); INSERT INTO t VALUES ('kept');" +
		"INSERT INTO mysql.time_zone VALUES (7, 'N'); SET binlog_format = STATEMENT; INSERT INTO private_a VALUES ('hunter2'); SET binlog_format = ROW;" +
		"CREATE DATABASE `" + odd + "`; CREATE TABLE `" + odd + "`.`a\"b` (v INT); INSERT INTO `" + odd + "`.`a\"b` VALUES (1);" +
		"SET NAMES latin1; CREATE TABLE `caf\xe9` (v INT) COMMENT '\x80';")
	e := p.verify(odd)
	p.expectQuery("SELECT op, table FROM @.history ORDER BY gsn FORMAT CSV",
		`"DDL","t"`+"\n"+`"INSERT","t"`+"\n"+`"STATEMENT",""`+"\n"+`"DDL",""`+"\n"+`"DDL","a""b"`+"\n"+`"INSERT","a""b"`+"\n"+`"DDL","café"`)
	p.expectQuery("SELECT countIf(concat(statement, after) LIKE '%hunter2%'), countIf(statement LIKE '%€%') FROM @.history", "0\t1")
	if got := e.kafkaByGSN()[1].topic; got != p.name+".renamed" {
		t.Errorf("the row went to %s", got)
	}
}

func TestBytesAddUpToTheLog(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true}))
	p.capture()
	p.loader()
	start := last(p.awaitCapture()).GetLog().GetOffset()
	p.exec(`CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, REPEAT('b', 9000)), (3, NULL);
		BEGIN; UPDATE t SET id = id + 10; SAVEPOINT s; UPDATE t SET v = 'c'; COMMIT; DELETE FROM t WHERE id = 11`)
	end := last(p.verify().ledger).GetLog().GetOffset()
	p.expectQuery("SELECT sum(bytes), uniqExact(file, position, row, op), count() FROM @.history", fmt.Sprintf("%d\t14\t14", end-start))
	p.expectQuery("SELECT DISTINCT host, thread > 0, server_id > 0 FROM @.history", p.mysql.Addr+"\t1\t1")
}

func TestUndoneStatementsAreNeverRows(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{}))
	p.capture("--exclude", "*.other")
	p.loader()
	p.exec(`CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE m (id INT) ENGINE = MyISAM; CREATE TABLE other (id INT);
		XA START 'x'; INSERT INTO other VALUES (1); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x';
		SET SESSION binlog_format = 'STATEMENT';
		BEGIN; INSERT INTO t VALUES (1); SAVEPOINT s; INSERT INTO t VALUES (2); INSERT INTO m VALUES (1); ROLLBACK TO s; COMMIT;`)
	must(t, p.gather().check())
	p.expectQuery("SELECT op, count(), uniqExact(uow) FROM @.history GROUP BY op ORDER BY op", "DDL\t2\t2\nSTATEMENT\t4\t1")
}

func TestEveryCodecInATopicWithKafkasOwnSizeLimit(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	_, err := p.admin().CreateTopic(t.Context(), 1, 1, nil, p.namespace.Data(p.name))
	must(t, err)
	p.loader()
	for _, codec := range []string{"none", "lz4", "zstd", "snappy"} {
		capture := p.capture("--compression", codec)
		p.exec(`CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY AUTO_INCREMENT, v TEXT);
			INSERT INTO t (v) WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999) SELECT TO_BASE64(RANDOM_BYTES(1000)) FROM n`)
		p.awaitCapture()
		must(t, capture.Stop())
	}
	p.verify()
}
