package pipeline_test

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// session is one connection to MySQL, which never returns to the pool.
type session struct {
	t    *testing.T
	conn *sql.Conn
}

func (p *pipe) session(database string) *session {
	p.t.Helper()
	conn, err := p.mysql.DB.Conn(p.t.Context())
	must(p.t, err)
	s := &session{p.t, conn}
	p.t.Cleanup(func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) })
	s.exec("USE " + database)
	return s
}

func (s *session) exec(script string) {
	s.t.Helper()
	_, err := s.conn.ExecContext(s.t.Context(), script)
	must(s.t, err)
}

// prepareXA leaves a transaction prepared, with no connection.
func (p *pipe) prepareXA(xid, statements string) {
	p.t.Helper()
	p.exec(fmt.Sprintf("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; XA START '%[1]s'; %s; XA END '%[1]s'; XA PREPARE '%[1]s'", xid, statements))
}

// resolveXA waits until the server has noticed that the transaction's connection is gone.
func (p *pipe) resolveXA(statement string) {
	p.t.Helper()
	eventually(p.t, func() error {
		_, err := p.mysql.DB.ExecContext(p.t.Context(), statement)
		return err
	})
}

// megabytes inserts into t that many rows of a million bytes.
func megabytes(firstID, count int) string {
	var script []string
	for id := firstID; id < firstID+count; id++ {
		script = append(script, fmt.Sprintf("INSERT INTO t VALUES (%d, REPEAT('x', 1000000))", id))
	}
	return strings.Join(script, "; ")
}

func TestMatrixXAIsPublishedAtItsCommit(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true}))
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, v MEDIUMTEXT)")
	p.prepareXA("unseen", "INSERT INTO t VALUES (100, '')")
	p.exec("FLUSH BINARY LOGS")
	p.prepareXA("early", "INSERT INTO t VALUES (1, 'prepared before capture began')")
	capture := p.capture()
	p.loader()
	p.prepareXA("undone", "INSERT INTO t VALUES (2, '')")
	p.prepareXA("restarted", "INSERT INTO t VALUES (3, ''); SAVEPOINT s; INSERT INTO t VALUES (4, ''); ROLLBACK TO s")
	p.prepareXA("large", megabytes(10, 34)) // more than is held in memory
	p.resolveXA("XA COMMIT 'large'")
	p.exec("FLUSH BINARY LOGS; INSERT INTO t VALUES (5, '')")
	if waiting := last(p.awaitCapture()).GetPrepared(); len(waiting) != 3 {
		t.Errorf("the checkpoint lists %v as prepared", waiting)
	}
	capture.Kill()
	must(t, p.mysql.Restart(t.Context()))
	p.exec("XA ROLLBACK 'undone'; XA COMMIT 'restarted'; XA COMMIT 'early'")
	p.capture()
	p.verify()
	p.expectQuery("SELECT key FROM @.history WHERE length(after) < 100 ORDER BY gsn", `["5"]`+"\n"+`["3"]`+"\n"+`["1"]`)

	p.exec("XA COMMIT 'unseen'")
	if e := p.gather(); e.history[len(e.history)-1].Op != "GAP" || len(last(e.ledger).GetPrepared()) > 0 {
		t.Errorf("a commit without its rows gives %v and %v", e.history[len(e.history)-1], last(e.ledger))
	}
}

func TestRowsThatMariaDBLogsAndUndoesAreNeverPublished(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Flavour: testbed.MariaDB, Stock: true}))
	p.capture()
	p.loader()
	p.exec(`CREATE TABLE t (id INT PRIMARY KEY, v MEDIUMTEXT); CREATE TABLE m (id INT) ENGINE = MyISAM;
		BEGIN; INSERT INTO t VALUES (1, ''); SAVEPOINT a; INSERT INTO t VALUES (2, ''); SAVEPOINT b; INSERT INTO m VALUES (1);
			ROLLBACK TO b; INSERT INTO t VALUES (3, ''); ROLLBACK TO A; INSERT INTO t VALUES (4, ''); COMMIT;
		BEGIN; INSERT INTO t VALUES (5, ''); CREATE TEMPORARY TABLE x (v INT); ROLLBACK;
		BEGIN; INSERT INTO t VALUES (6, ''); SAVEPOINT s; ` + megabytes(10, 34) + `; INSERT INTO m VALUES (2); ROLLBACK TO s; INSERT INTO t VALUES (7, ''); COMMIT`)
	p.verify()
	p.expectQuery("SELECT statement FROM @.history WHERE key = '[\"7\"]'", `INSERT INTO t VALUES (7, \'\')`)
}

func TestRowsCarryTheirStatementUnlessItNamesAnExcludedTable(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture("--exclude", "*.secrets")
	p.loader()
	long := "INSERT INTO t VALUES (3), (4) /* " + strings.Repeat("x", 2000) + " */"
	p.exec(`CREATE TABLE t (id INT); CREATE TABLE secrets (v TEXT); INSERT INTO secrets VALUES ('');
		SET binlog_rows_query_log_events = ON; INSERT INTO t VALUES (1), (2); ` + long + `;
		UPDATE t, secrets SET id = 5, v = 'hunter2' WHERE id = 1; SET binlog_rows_query_log_events = OFF; INSERT INTO t VALUES (6)`)
	must(t, p.gather().check())
	p.expectQuery("SELECT groupArray(lengthUTF8(statement)) FROM (SELECT statement FROM @.history WHERE op != 'DDL' ORDER BY gsn)", fmt.Sprintf("[29,29,%d,130,0,0]", len(long)))
}
