package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

func tokenCommand() *cobra.Command {
	return &cobra.Command{
		Use: "token", Short: "Print the operator's token", Args: cobra.NoArgs,
		Example: `  curl -H "Authorization: Bearer $(silt token)" 127.0.0.1:4318/api/v1/labels`,
		RunE: func(*cobra.Command, []string) (err error) {
			token := strings.TrimSpace(os.Getenv("SILT_TOKEN"))
			if token == "" {
				token, _, err = savedToken(false)
			}
			if err == nil {
				fmt.Println(token)
			}
			return err
		},
	}
}

// savedToken returns the token in the user's configuration, and the path of its
// file. With create it makes one if there is none.
func savedToken(create bool) (token, path string, err error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", "", fmt.Errorf("there is nowhere to keep a token (%w); set SILT_TOKEN", err)
	}
	path = filepath.Join(dir, "silt", "token")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if !create {
			return "", path, fmt.Errorf("%s does not exist yet; run `silt serve` once, or set SILT_TOKEN", path)
		}
		if err := createToken(path); err != nil {
			return "", path, fmt.Errorf("save a new token: %w; or set SILT_TOKEN", err)
		}
		data, err = os.ReadFile(path)
	}
	if token = strings.TrimSpace(string(data)); err == nil && token == "" {
		err = fmt.Errorf("%s is empty; delete it, and silt makes a new token", path)
	}
	return token, path, err
}

// createToken links a complete file into place, so that servers that start
// together agree on one token.
func createToken(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".token") // Mode 0600.
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = fmt.Fprintf(f, "silt_%s\n", strings.ToLower(rand.Text()))
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Link(f.Name(), path)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
