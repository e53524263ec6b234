package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

const mysqlVersion = "8.4.2"

// mysqlPrograms has the paths of a MySQL 8.4 server and client.
type mysqlPrograms struct{ server, client string }

func findMySQL(ctx context.Context) (mysqlPrograms, error) {
	server, _ := exec.LookPath("mysqld")
	client, _ := exec.LookPath("mysql")
	if client != "" && strings.Contains(versionOf(ctx, server), " Ver 8.4.") {
		return mysqlPrograms{server, client}, nil
	}
	bin, err := installConda(ctx, "mysql-"+mysqlVersion, "mysql-server="+mysqlVersion, "mysql-client="+mysqlVersion)
	if err != nil {
		return mysqlPrograms{}, fmt.Errorf("%w\nput MySQL 8.4's mysqld and mysql on PATH, or micromamba, which will fetch them", err)
	}
	return mysqlPrograms{filepath.Join(bin, "mysqld"), filepath.Join(bin, "mysql")}, nil
}

// versionOf returns what a program says of its version, or nothing if it cannot run.
func versionOf(ctx context.Context, program string) string {
	output, _ := exec.CommandContext(ctx, program, "--version").Output()
	return string(output)
}

// storageArgs make a server small and quick. Its data survives kill -9, though
// not a power cut.
func storageArgs(dataDir string) []string {
	args := []string{
		"--no-defaults", "--datadir=" + dataDir,
		"--character-set-server=utf8mb4", "--collation-server=utf8mb4_0900_ai_ci",
		"--innodb-buffer-pool-size=64M", "--innodb-redo-log-capacity=32M", "--innodb-doublewrite=OFF",
		"--innodb-flush-method=nosync", "--innodb-flush-log-at-trx-commit=2", "--innodb-use-native-aio=OFF",
		"--sync-binlog=0",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	return args
}

// createDataDir copies a cached data folder, which is far quicker than initialising one.
func (p mysqlPrograms) createDataDir(ctx context.Context, dataDir string) error {
	name := cacheName("mysql-template", append(storageArgs(""), versionOf(ctx, p.server))...)
	template, err := host.Install(ctx, name, func(dir string) error {
		data := filepath.Join(dir, "data")
		args := append(storageArgs(data), "--initialize-insecure", "--skip-log-bin")
		if err := host.Run(exec.CommandContext(ctx, p.server, args...)); err != nil {
			return err
		}
		// Without this file each copy makes up its own server_uuid.
		return os.Remove(filepath.Join(data, "auto.cnf"))
	})
	if err != nil {
		return err
	}
	return os.CopyFS(dataDir, os.DirFS(filepath.Join(template, "data")))
}
