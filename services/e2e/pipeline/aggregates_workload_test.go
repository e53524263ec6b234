package pipeline_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var (
	aggregateSeed   = flag.Uint64("aggregate-seed", 1, "the seed of the random workload under aggregates")
	aggregateRounds = flag.Int("aggregate-rounds", 1, "how many times that test goes through its DDL, and kills or pauses the loader")
)

// orderColumns are those of the workload's tables, with the values that each takes.
var orderColumns = []struct{ name, definition, values string }{
	{"status", "ENUM('new', 'paid', 'Sent') NOT NULL", "'new'|'paid'|'Sent'"},
	{"city", "VARCHAR(20)", `NULL|''|'Orléans'|'ORLEANS'|'orleans '|'Gießen'|'giessen'|'it''s 100%'|'a\\b'|'数据'`},
	{"at", "DATETIME(3)", "NULL|0|'2027-01-01'|'2027-01-01 23:59:59.999'|'2027-01-02 10:00:00'|'1000-01-01'|'9999-12-31 23:00:00'"},
	{"seen", "TIMESTAMP NULL", "NULL|'2027-01-01 00:00:01'|'2027-02-01 23:30:00'"},
	{"took", "TIME(1)", "NULL|'-01:00:00'|'09:00:00.5'|'100:00:00'"},
	{"n", "INT", "NULL|0|1|2|-7|2147483647"},
	{"big", "BIGINT UNSIGNED", "NULL|0|18446744073709551615|9223372036854775808|5"},
	{"price", "DECIMAL(10,2)", "NULL|0|0.01|-0.05|19.99|99999999.99"},
	{"fine", "DECIMAL(12,5)", "NULL|0.00001|0.00002|-3.33333|1"},
	{"vast", "DECIMAL(55,28)", "NULL|999999999999999999999999999.9999999999999999999999999999|-0.0000000000000000000000000001|7"},
	{"f", "FLOAT", "NULL|0|0.1|0.5|1024.25"},
	{"d", "DOUBLE", "NULL|0.125|-3.5|1e9|0"},
	{"raw", "VARBINARY(4)", "NULL|'a'|'A'|'a '"},
}

func workloadAggregates() aggregates {
	const totals = "COUNT(*) AS c, COUNT(at) AS dated, SUM(n) AS n1, AVG(n) AS n2, SUM(big) AS b1, AVG(big) AS b2, SUM(price) AS p1, AVG(price) AS p2, " +
		"AVG(fine) AS f2, SUM(vast) AS v1, AVG(vast) AS v2, SUM(f) AS f3, SUM(d) AS d1, AVG(d) AS d2"
	all := aggregates{
		"whole":   "SELECT " + totals + " FROM @.orders",
		"nothing": "SELECT " + totals + " FROM @.orders WHERE n = NULL",
		"by_city": "SELECT city AS loose, status, " + totals + " FROM @.orders GROUP BY city, status",
		"by_day":  "SELECT DATE(at) AS day, MONTH(seen) AS m, HOUR(seen) AS h, COUNT(*) AS c, AVG(fine) AS f2 FROM @.orders GROUP BY day, 2, HOUR(seen)",
		"by_each": "SELECT city COLLATE utf8mb4_0900_bin AS spelt, raw, took, d, price, at, COUNT(n) AS c FROM @.orders GROUP BY 1, 2, 3, 4, 5, 6",
		"keyless": "SELECT status, COUNT(*) AS c, SUM(n) AS total FROM @.log GROUP BY status",
	}
	for i, filter := range []string{
		"NOT (n > 0 AND price < 19.99) AND status <> 'SENT'",
		"n NOT IN (1, NULL) OR NOT big BETWEEN 5 AND 9223372036854775808 OR fine <=> n",
		`city IN ('orleans', 'GIESSEN') OR city LIKE '%\%' OR city LIKE 'A\\\\_' OR raw = 'a' AND n IS NOT TRUE`,
		"(at >= '2027-01-01' AND DATE(at) != '2027-01-02' OR at < seen OR at IS NULL) AND NOT took <= '09:00:00'",
		"f = 0.1 OR 0.5 = f OR d < -1e0 OR vast > 7 AND n OR price >= d AND city COLLATE utf8mb4_bin = 'orleans'",
	} {
		all[fmt.Sprint("filter", i)] = "SELECT status, COUNT(*) AS c, SUM(id) AS ids FROM @.orders WHERE " + filter + " GROUP BY status"
	}
	return all
}

const orderShards = 3

type orderWriter struct{ *rand.Rand }

func (w orderWriter) assignments(share float64) string {
	all := []string{"n = n"}
	for _, c := range orderColumns {
		if values := strings.Split(c.values, "|"); w.Float64() < share {
			all = append(all, c.name+" = "+values[w.IntN(len(values))])
		}
	}
	return strings.Join(all[min(1, len(all)-1):], ", ")
}

func (w orderWriter) script(statements int) string {
	script := "SET sql_mode = '';"
	for range statements {
		table, id := fmt.Sprint("orders_", w.IntN(orderShards)), w.IntN(200)
		script += [...]string{
			fmt.Sprintf("REPLACE INTO %s SET id = %d, %s;", table, id, w.assignments(1)),
			fmt.Sprintf("REPLACE INTO %s SET id = %d, %s;", table, id, w.assignments(1)),
			fmt.Sprintf("UPDATE %s SET %s WHERE id BETWEEN %d AND %[3]d + 5;", table, w.assignments(0.2), id),
			fmt.Sprintf("UPDATE IGNORE %s SET id = %d WHERE id >= %d LIMIT 1;", table, w.IntN(200), id),
			fmt.Sprintf("DELETE FROM %s WHERE id BETWEEN %d AND %[2]d + 2;", table, id),
			fmt.Sprintf("INSERT INTO log VALUES (%d, %d), (%[1]d, %[2]d);", id%3, id%2),
			fmt.Sprintf("UPDATE log SET n = %d WHERE status = %d LIMIT 1; DELETE FROM log WHERE n = %d LIMIT 1;", id%4, id%3, id%5),
		}[w.IntN(7)]
	}
	return script
}

func TestAggregatesEqualMySQLsUnderRandomWritesAndKills(t *testing.T) {
	t.Parallel()
	// A write in statement format would cast doubt on the tables of other tests.
	p, w := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true})), orderWriter{rand.New(rand.NewPCG(*aggregateSeed, 3))}
	columns := "id INT PRIMARY KEY"
	for _, c := range orderColumns {
		columns += ", " + c.name + " " + c.definition
	}
	const union = "CREATE OR REPLACE VIEW orders AS SELECT * FROM orders_0 UNION ALL SELECT * FROM orders_1 UNION ALL SELECT * FROM orders_2;"
	p.exec("CREATE TABLE orders_0 (" + columns + ") CHARSET utf8mb4; CREATE TABLE orders_1 LIKE orders_0; CREATE TABLE orders_2 LIKE orders_0;" +
		"CREATE TABLE log (status INT, n INT);" + union + w.script(300))
	p.captureAll(p.sourcesFile(p.entry("@.orders_0', '@.orders_1', '@.log"), p.sibling("second", p.mysql).entry("@.orders_2")),
		"--start", "snapshot", "--shards", p.name+".orders_*="+p.name+".orders")
	all := workloadAggregates()
	args := p.declare(all)
	loader, j := p.loader(args...), p.quality()
	alter := func(clauses string) func() {
		return func() {
			for shard := range orderShards {
				p.exec(fmt.Sprintf("SET sql_mode = 'STRICT_ALL_TABLES'; ALTER TABLE orders_%d %s; %s", shard, clauses, w.script(20)))
			}
			p.exec(union)
		}
	}
	upheavals := []func(){
		func() { p.exec("TRUNCATE orders_1") },
		alter("MODIFY n BIGINT, MODIFY price DECIMAL(14,3), DROP big, ADD big BIGINT UNSIGNED DEFAULT 77"),
		func() { p.exec("RENAME TABLE orders_0 TO spare, orders_1 TO orders_0, spare TO orders_1") },
		func() { p.exec("DROP TABLE orders_0; CREATE TABLE orders_0 LIKE orders_1; TRUNCATE log") },
		// These have the tables read again, and the rows that are gone removed.
		func() {
			p.exec("SET binlog_format = STATEMENT; UPDATE orders_1 SET n = 1 WHERE id < 99; DELETE FROM orders_2 WHERE id % 3 = 0; DELETE FROM log WHERE n = 1")
		},
	}
	var paused *testbed.Service
	for round := range *aggregateRounds {
		fatal := w.IntN(len(upheavals))
		for step, upheaval := range upheavals {
			p.exec(w.script(60))
			if upheaval(); paused != nil && step == fatal {
				must(t, paused.Signal(syscall.SIGCONT))
			}
			if p.exec(w.script(60)); step == fatal {
				time.Sleep(time.Duration(w.IntN(1500)) * time.Millisecond)
				if paused != nil {
					paused.Kill()
					paused = nil
				}
				if round%2 == 1 {
					paused = loader
					must(t, paused.Signal(syscall.SIGSTOP))
				} else {
					loader.Kill()
				}
				loader = p.loader(args...)
			}
			if step%2 == 1 {
				continue
			}
			j.awaitHealed("@.*", "&stage=mirror")
			if p.compareAggregates(all); t.Failed() {
				t.Fatalf("that was in round %d, after step %d", round, step)
			}
		}
	}
}
