package rig

import "path/filepath"

// VictoriaLogs starts the peer, with its data in dir/data.
func VictoriaLogs(dir string) (*Process, error) {
	address := FreeAddress()
	return Start(Command{Program: "victoria-logs", Dir: dir, Address: address, Ready: "/health", Args: []string{
		"-httpListenAddr=" + address, "-storageDataPath=" + filepath.Join(dir, "data"), "-retentionPeriod=50y",
	}})
}
