package testbed

import "context"

// BinlogProgram returns the path of a flavour's mysqlbinlog, with no server started.
func (f Flavour) BinlogProgram(ctx context.Context) (string, error) {
	programs, err := findPrograms(ctx, f)
	return programs.binlog, err
}
