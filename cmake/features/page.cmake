# The parts of the HTML report, which the program reads when it writes one.
set(page_source ${PROJECT_SOURCE_DIR}/harness/report/page)
file(CREATE_LINK ${page_source} ${PROJECT_BINARY_DIR}/share/allocrig/page SYMBOLIC)
install(DIRECTORY ${page_source} DESTINATION share/allocrig
        FILES_MATCHING REGEX "\\.(html|css|js)$")
