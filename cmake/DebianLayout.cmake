# Run by CPack on the staged files: puts two of them where Debian looks for them.
set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(COPY_FILE ${share}/doc/tailrace/LICENSE ${share}/doc/tailrace/copyright)
