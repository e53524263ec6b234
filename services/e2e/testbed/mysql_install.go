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

var mysqlVersions = map[Flavour]string{MySQL80: "8.0.33", MySQL84: "8.4.2", MySQL9: "9.6.0"}

// mysqlPrograms has the paths of one flavour's programs.
type mysqlPrograms struct {
	flavour                Flavour
	server, client, binlog string
	// base is the folder with MariaDB's bin, sbin and share.
	base string
}

func findPrograms(ctx context.Context, flavour Flavour) (mysqlPrograms, error) {
	if err := flavour.validate(); err != nil {
		return mysqlPrograms{}, err
	}
	if flavour == MariaDB {
		return findMariaDB(ctx)
	}
	p := mysqlPrograms{flavour: flavour}
	if p.lookPath("mysqld", "mysql", "mysqlbinlog") && strings.Contains(versionOf(ctx, p.server), " Ver "+string(flavour)+".") {
		return p, nil
	}
	version := mysqlVersions[flavour]
	bin, err := installConda(ctx, "mysql-"+version, "mysql-server="+version, "mysql-client="+version)
	if err != nil {
		return p, fmt.Errorf("%w\nput MySQL %s's mysqld, mysql and mysqlbinlog on PATH, or micromamba, which will fetch them", err, flavour)
	}
	p.server, p.client, p.binlog = filepath.Join(bin, "mysqld"), filepath.Join(bin, "mysql"), filepath.Join(bin, "mysqlbinlog")
	return p, nil
}

// lookPath takes the programs from PATH and reports whether all are there.
func (p *mysqlPrograms) lookPath(server, client, binlog string) bool {
	p.server, _ = exec.LookPath(server)
	p.client, _ = exec.LookPath(client)
	p.binlog, _ = exec.LookPath(binlog)
	return p.server != "" && p.client != "" && p.binlog != ""
}

// versionOf returns what a program says of its version, or nothing if it cannot run.
func versionOf(ctx context.Context, program string) string {
	output, _ := exec.CommandContext(ctx, program, "--version").Output()
	return string(output)
}

// createDataDir copies a cached data folder, which is far quicker than initialising one.
func (p mysqlPrograms) createDataDir(ctx context.Context, dataDir string) error {
	name := cacheName("mysql-template", append(p.flavour.storageArgs(""), versionOf(ctx, p.server))...)
	template, err := host.Install(ctx, name, func(dir string) error {
		data := filepath.Join(dir, "data")
		if p.flavour == MariaDB {
			return p.initializeMariaDB(ctx, data)
		}
		args := append(p.flavour.storageArgs(data), "--initialize-insecure", "--skip-log-bin")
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
