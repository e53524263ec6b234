package pipeline_test

import (
	"strings"
	"testing"
	"time"
)

func TestAsofPrintsAndRefuses(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE old (id INT PRIMARY KEY); INSERT INTO old VALUES (1)")
	p.capture("--shards", p.name+".s_*="+p.name+".s")
	loader := p.loader(p.mirrorArgs()...)
	unborn := time.Now()
	p.exec(`CREATE TABLE t (id INT, name VARCHAR(9), note TEXT, PRIMARY KEY (id, name));
		INSERT INTO t VALUES (10, 'a,b', NULL), (9, 'c', ''), (2, 'c', 'say "hi"\n'), (1, 'c', 'NULL');
		CREATE TABLE s_0 (id INT PRIMARY KEY); CREATE TABLE s_1 (id INT PRIMARY KEY, v INT); INSERT INTO s_0 VALUES (1); INSERT INTO s_1 VALUES (1, 2);
		INSERT INTO old VALUES (2)`)
	then := time.Now()
	p.exec("ALTER TABLE t DROP note; DELETE FROM t")
	p.awaitMirrors(p.mirrorStore())

	for _, c := range []struct {
		args          string
		at            time.Time
		want, refusal string
	}{
		{"t", then, "id  name  note\n1   c     \"NULL\"\n2   c     \"say \\\"hi\\\"\\n\"\n9   c     \"\"\n10  a,b   NULL\n", ""},
		{"t --csv", then, "id,name,note\n1,c,NULL\n2,c,\"say \"\"hi\"\"\n\"\n9,c,\"\"\n10,\"a,b\",\n", ""},
		{`t --json --key 9,c --key [10,"a,b"] --key 3,c`, then, `{"id":"9","name":"c","note":""}` + "\n" + `{"id":"10","name":"a,b","note":null}` + "\n", ""},
		{"t --csv", time.Now(), "id,name\n", ""},
		{"s --csv --key 1 --key 2", then, "", ""},
		{"t --key 9", then, "", "must have one for each of: id, name"},
		{"t", unborn, "", "there was no table"},
		{"t --wait 0s", time.Now().Add(time.Hour), "", "the latest instant before it that works is"},
		{"typo", then, "", "has no mirror"},
		{"old", then, "", "its first snapshot was not done"},
		{"old --unproved --csv", then, "id\n2\n", ""},
	} {
		args := strings.Fields(c.args)
		out, refusal := p.asof(p.name+"."+args[0], c.at, args[1:]...)
		if args[0] == "s" { // shards come in no order
			expectPhrases(t, out, "id,v,_source,_shard_database,_shard_table\n", "1,,main,"+p.name+",s_0\n", "1,2,main,"+p.name+",s_1\n")
		} else if out != c.want || !strings.Contains(refusal, c.refusal) || (refusal == "") != (c.refusal == "") {
			t.Errorf("asof %s prints\n%s\nand fails with %q; want\n%s\nand %q", c.args, out, refusal, c.want, c.refusal)
		}
	}
	if tables, err := loader.Metric(t.Context(), "tidemark_mirror_tables"); err != nil || tables != 3 {
		t.Errorf("the metric of tables is %v (%v)", tables, err)
	}
}
