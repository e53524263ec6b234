package pipeline_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// What a reader may get in place of a value.
const (
	fails  = "fails"
	absent = "absent"
)

// alterations is the table in docs/avro.md. Each starts from the columns id and v, of
// the type was. old and new are a row's last value before and after the ALTER.
var alterations = []struct {
	was, alter, old, new string
	// oldReader has the first schema and the second row; newReader the opposite.
	oldReader, newReader string
	// refused says that the rule BACKWARD refuses the second schema.
	refused bool
}{
	{"INT", "ADD w INT NOT NULL DEFAULT 5", "1", "2, 7", "2", absent, false},
	{"INT", "DROP v", "1", "", absent, "1", false},
	{"INT", "RENAME COLUMN v TO w", "1", "2", absent, absent, false},
	{"INT", "MODIFY id INT AFTER v", "1", "9", "2", "1", false},
	{"INT NOT NULL", "MODIFY v INT NULL, DROP PRIMARY KEY, ADD INDEX (v)", "1", "2", "2", "1", false},
	{"TINYINT", "MODIFY v BIGINT", "1", "5000000000", "5000000000", "1", false},
	{"INT", "MODIFY v BIGINT UNSIGNED", "1", "5000000000", "5000000000", "1", false},
	{"INT", "MODIFY v BIGINT UNSIGNED", "1", "~0", fails, "1", false},
	{"BIGINT UNSIGNED", "MODIFY v BIGINT", "1", "-2", "-2", "1", true},
	{"VARCHAR(5)", "MODIFY v TEXT CHARSET latin1", "'a'", "'longer'", "longer", "a", false},
	{"ENUM('a')", "MODIFY v ENUM('b', 'a')", "'a'", "'b'", "b", "a", false},
	{"ENUM('a')", "MODIFY v VARCHAR(9)", "'a'", "'free'", "free", "a", false},
	{"VARBINARY(5)", "MODIFY v BLOB", "'a'", "'b'", "b", "a", false},
	{"DECIMAL(4,2)", "MODIFY v DECIMAL(20,2)", "1.25", "123456789012345678.25", "123456789012345678.25", "1.25", false},
	{"DECIMAL(4,2)", "MODIFY v DECIMAL(5,3)", "1.25", "1.125", fails, fails, true},
	{"DECIMAL(4,2)", "MODIFY v DECIMAL(50,2)", "1.25", "2.25", fails, fails, true},
	{"FLOAT", "MODIFY v DOUBLE", "0.5", "0.25", fails, "0.5", false},
	{"DATETIME", "MODIFY v DATETIME(6)", "'2027-01-04 01:02:03'", "'2027-01-04 01:02:03.000004'", "2027-01-04T01:02:03.000004", "2027-01-04T01:02:03", false},
	{"DATETIME", "MODIFY v TIMESTAMP NULL", "'2027-01-04'", "'2027-01-05'", fails, fails, true},
	{"DATE", "MODIFY v DATETIME", "'2027-01-04'", "'2027-01-05'", fails, fails, true},
	{"DATE", "MODIFY v BIGINT", "'2027-01-04'", "20270105", fails, fails, true},
	{"INT", "MODIFY v DECIMAL(9,2)", "1", "2.5", fails, fails, true},
	{"BIGINT", "MODIFY v FLOAT", "16777217", "2.5", fails, fails, true},
	{"VARCHAR(9)", "MODIFY v DECIMAL(9,2)", "'1.25'", "2.5", fails, fails, true},
	{"TEXT", "MODIFY v BLOB", "'a'", "x'FF'", fails, fails, true},
	{"INT", "RENAME TO @_renamed", "1", "2", fails, fails, false},
}

func needs(t *testing.T, err error) {
	t.Helper()
	if (errors.Is(err, testbed.ErrNoJava) || errors.Is(err, testbed.ErrNoPython)) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	must(t, err)
}

func TestAvroReadersAcrossEveryKindOfAlter(t *testing.T) {
	t.Parallel()
	classPath, err := testbed.InstallJarsOf(t.Context(), "example-java", "../../../examples/java/pom.xml")
	needs(t, err)
	python, err := testbed.InstallPython(t.Context(), "example-python", "../../../examples/python/requirements.txt")
	needs(t, err)
	registry, err := testbed.StartApicurio(t.Context(), t.TempDir())
	needs(t, err)
	defer registry.Kill()

	p := newPipe(t, sharedMySQL)
	capture := p.capture("--format", "avro", "--schema-registry", registry.URL)
	var before, after strings.Builder
	for i, a := range alterations {
		table, alter := fmt.Sprint("t", i), strings.ReplaceAll(a.alter, "@", fmt.Sprint("t", i))
		fmt.Fprintf(&before, "CREATE TABLE %s (id INT PRIMARY KEY, v %s); INSERT INTO %[1]s VALUES (1, %[3]s);\n", table, a.was, a.old)
		fmt.Fprintf(&after, "ALTER TABLE %s %s;\n", table, alter)
		if renamed, ok := strings.CutPrefix(alter, "RENAME TO "); ok {
			table = renamed
		}
		fmt.Fprintf(&after, "INSERT INTO %s VALUES (%s);\n", table, strings.TrimSuffix("2, "+a.new, ", "))
	}
	p.exec(before.String())
	p.awaitCapture()
	p.exec(after.String())
	records, _ := p.avroRecords(registry.URL)
	subjects, err := registryClient(t, registry.URL).Subjects(t.Context())
	if must(t, err); len(records) != 2*len(alterations) {
		t.Fatalf("there are %d records", len(records))
	}
	expectPhrases(t, capture.Log(), "a subject of its own")

	var input strings.Builder
	for i, a := range alterations {
		first, second := records[i], records[len(alterations)+i]
		fmt.Fprintf(&input, "%s\t%s\t%x\n%[2]s\t%[1]s\t%[4]x\n", first.schema, second.schema, second.body, first.body)
		own := func(subject string) bool { return strings.Contains(subject, fmt.Sprintf(".t%d.Change-", i)) }
		if slices.ContainsFunc(subjects, own) != a.refused {
			t.Errorf("after %s from %s, a subject of its own is not %v", a.alter, a.was, a.refused)
		}
	}
	for _, command := range [][]string{{python, "testdata/avro/resolve.py"}, append([]string{"java"}, testbed.JavaArgs(classPath, "-XX:TieredStopAtLevel=1", "testdata/avro/Resolve.java")...)} {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Stdin, cmd.Stderr = strings.NewReader(input.String()), os.Stderr
		out, err := cmd.Output()
		must(t, err)
		lines := strings.Split(string(out), "\n")
		for i, a := range alterations {
			if got := lines[2*i : 2*i+2]; got[0] != a.oldReader || got[1] != a.newReader {
				t.Errorf("%s, after %s from %s: the old and the new reader get %q, want %q and %q", command[0], a.alter, a.was, got, a.oldReader, a.newReader)
			}
		}
	}
}
