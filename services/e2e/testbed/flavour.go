package testbed

import (
	"cmp"
	"fmt"
	"os"
	"slices"
)

// Flavour is a make and version of server.
type Flavour string

// The flavours that StartMySQL can run.
const (
	MySQL80 Flavour = "8.0"
	MySQL84 Flavour = "8.4"
	MySQL9  Flavour = "9"
	MariaDB Flavour = "mariadb"
)

// Flavours lists them all.
var Flavours = []Flavour{MySQL80, MySQL84, MySQL9, MariaDB}

// flavourVariable names the environment variable that changes the default flavour.
const flavourVariable = "TIDEMARK_TEST_MYSQL"

// DefaultFlavour is what tests get unless they pick one: TIDEMARK_TEST_MYSQL, or 8.4.
func DefaultFlavour() Flavour { return cmp.Or(Flavour(os.Getenv(flavourVariable)), MySQL84) }

// InMatrix reports whether a flavour was asked for, as by make matrix. Slow tests run only then.
func InMatrix() bool { return os.Getenv(flavourVariable) != "" }

func (f Flavour) validate() error {
	if !slices.Contains(Flavours, f) {
		return fmt.Errorf("no server flavour is called %q: set %s to one of %v", f, flavourVariable, Flavours)
	}
	return nil
}

// storageArgs make a server small and quick, and have no bearing on what it logs.
func (f Flavour) storageArgs(dataDir string) []string {
	args := []string{
		"--no-defaults", "--datadir=" + dataDir,
		"--innodb-buffer-pool-size=64M", "--innodb-doublewrite=OFF", "--innodb-flush-method=nosync", "--innodb-use-native-aio=OFF",
	}
	if f == MariaDB {
		args = append(args, "--innodb-log-file-size=16M", "--aria-pagecache-buffer-size=8M", "--key-buffer-size=1M")
	} else {
		args = append(args, "--innodb-redo-log-capacity=32M")
	}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	return args
}

// settingArgs are the settings that a reader of the binlog can notice. Unless
// the server is stock, its data survives kill -9 but not a power cut.
func (f Flavour) settingArgs(options MySQLOptions) []string {
	var args []string
	if !options.Stock {
		args = append(args, "--binlog-row-metadata=FULL", "--default-time-zone=+00:00", "--character-set-server=utf8mb4",
			"--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0")
	}
	if f == MariaDB {
		args = append(args, "--binlog-format=ROW")
		if !options.Stock {
			args = append(args, "--log-slave-updates")
		}
		return args
	}
	args = append(args, "--mysqlx=OFF", "--secure-file-priv=NULL")
	if options.GTID {
		return append(args, "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
	}
	return append(args, "--gtid-mode=OFF") // the default is ON from 9.5
}
