package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Build compiles the named packages under functions/ into dir.
func Build(dir string, names ...string) error {
	args := []string{"build", "-o", dir + "/"}
	for _, name := range names {
		args = append(args, "github.com/siltdb/silt/functions/"+name)
	}
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
}

// Store is where a silt process keeps its data.
type Store struct {
	// Location is a folder, or s3://bucket/prefix.
	Location string
	Env      []string
}

// Silt starts the server. With no address it takes a free one.
func Silt(program, dir, address string, store Store, flags ...string) (*Process, error) {
	if address == "" {
		address = FreeAddress()
	}
	return Start(Command{
		Program: program, Args: append([]string{"serve", "--listen", address, "--store", store.Location}, flags...),
		Env: append([]string{"SILT_TOKEN=" + Token}, store.Env...), Dir: dir, Address: address, Ready: "/-/ready",
	})
}

// Prometheus starts a Prometheus with a configuration file's text, and its data
// in dir/data.
func Prometheus(dir, address, config string, flags ...string) (*Process, error) {
	file := filepath.Join(dir, "prometheus.yml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return nil, err
	}
	return Start(Command{Program: "prometheus", Dir: dir, Address: address, Ready: "/-/ready", Args: append([]string{
		"--config.file=" + file, "--web.listen-address=" + address, "--storage.tsdb.path=" + filepath.Join(dir, "data"),
	}, flags...)})
}

// NodeExporter starts Prometheus's exporter of this machine's metrics.
func NodeExporter(dir string) (*Process, error) {
	program, address := "prometheus-node-exporter", FreeAddress() // Debian's name.
	if _, err := exec.LookPath("node_exporter"); err == nil {
		program = "node_exporter"
	}
	return Start(Command{Program: program, Args: []string{"--web.listen-address=" + address}, Dir: dir, Address: address, Ready: "/"})
}

// VictoriaMetrics starts the peer with no result cache, and its data in dir/data.
func VictoriaMetrics(dir string) (*Process, error) {
	address := FreeAddress()
	return Start(Command{Program: "victoria-metrics", Dir: dir, Address: address, Ready: "/health", Args: []string{
		"-httpListenAddr=" + address, "-storageDataPath=" + filepath.Join(dir, "data"), "-retentionPeriod=100y",
		"-search.disableCache", "-search.latencyOffset=1ms", "-opentelemetry.usePrometheusNaming",
	}})
}

// MinIO starts an S3 server with one bucket, and returns a store in it.
func MinIO(dir string) (*Process, Store, error) {
	const user, password = "silt-test", "silt-test-password"
	address, data := FreeAddress(), filepath.Join(dir, "minio")
	if err := os.MkdirAll(filepath.Join(data, "bucket"), 0o700); err != nil {
		return nil, Store{}, err
	}
	p, err := Start(Command{
		Program: "minio", Args: []string{"server", "--address", address, "--certs-dir", filepath.Join(dir, "certs"), data},
		Env: []string{"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_ROOT_USER=" + user, "MINIO_ROOT_PASSWORD=" + password},
		Dir: dir, Address: address, Ready: "/minio/health/cluster",
	})
	return p, Store{"s3://bucket/some/prefix", S3Env("http://"+address, user, password)}, err
}

// S3Env returns the variables that point the AWS SDK at a stand-in for S3.
func S3Env(endpoint, user, password string) []string {
	return []string{
		"AWS_ENDPOINT_URL_S3=" + endpoint, "AWS_ACCESS_KEY_ID=" + user, "AWS_SECRET_ACCESS_KEY=" + password,
		"AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true",
	}
}
