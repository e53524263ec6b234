package importing_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// startEncrypting starts MySQL with a keyring. The server finds its manifest
// beside the name that it was run by, so this runs it through links on PATH.
func startEncrypting(t *testing.T) *logger {
	t.Helper()
	program, err := testbed.MySQL84.BinlogProgram(t.Context())
	must(t, err)
	base, dir := filepath.Dir(filepath.Dir(program)), t.TempDir()
	const component = "component_keyring_file"
	library := filepath.Join(base, "lib", "plugin", component+".so")
	if _, err := os.Stat(library); err != nil {
		t.Skipf("this MySQL has no keyring component: %v", err)
	}
	for _, target := range []string{library, program, filepath.Join(base, "bin", "mysql"), filepath.Join(base, "bin", "mysqld")} {
		must(t, os.Symlink(target, filepath.Join(dir, filepath.Base(target))))
	}
	must(t, os.WriteFile(filepath.Join(dir, "mysqld.my"), []byte(`{"components": "file://`+component+`"}`), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, component+".cnf"), fmt.Appendf(nil, `{"path": %q, "read_only": false}`, filepath.Join(dir, "keys")), 0o600))
	// A first start makes the data folder, which cannot be done under the manifest.
	plain := ownServer(t, testbed.MySQLOptions{Flavour: testbed.MySQL84})
	must(t, plain.Stop())
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	return ownServer(t, testbed.MySQLOptions{
		Flavour: testbed.MySQL84, Dir: filepath.Dir(plain.DataDir), Args: []string{"--basedir=" + base, "--plugin-dir=" + dir},
	})
}

func TestAnEncryptedFileIsRecognisedAndItsRemedyWorks(t *testing.T) {
	server := startEncrypting(t)
	plain := server.record(t, "CREATE DATABASE d; CREATE TABLE d.t (v TEXT)")[0]
	server.exec(t, "SET GLOBAL binlog_encryption = ON")
	encrypted := server.record(t, "INSERT INTO d.t VALUES ('secret')")[0]

	h := newHistory(t)
	message := refusal(t, h.args(folder(t, plain, encrypted)), encrypted.name, "encrypted", "mysqlbinlog --read-from-remote-server --raw")
	h.expect("EXISTS DATABASE @", "0")

	command := strings.NewReplacer("mysqlbinlog", "--no-defaults", "HOST", fmt.Sprint("127.0.0.1 --port=", server.Port), "USER", testbed.CaptureUser,
		"--password", "--password="+server.CapturePassword).Replace(message[strings.LastIndex(message, "mysqlbinlog"):])
	fetch := exec.CommandContext(t.Context(), server.BinlogProgram(), strings.Fields(command)...)
	fetch.Dir = folder(t, plain)
	if output, err := fetch.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	h.load("imported imported", fetch.Dir)
	h.replaysTo(server.selectAll(t, "d"), inLogOrder)
}
