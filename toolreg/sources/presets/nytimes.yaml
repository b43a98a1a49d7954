base_url: https://api.nytimes.com/svc/search/v2
key: {variable: NYTIMES_API_KEY, query: api-key}
tools:
  - type: restapi
    description:
      name: nytimes_article_search
      description: Find New York Times articles. Gives up to ten, each with a summary and a link.
      parameters:
        type: object
        properties:
          q: {type: string, description: The words to look for.}
        required: [q]
    behavior:
      baseURL: /articlesearch.json
      headers: {Accept: application/json}
      # With no match, `docs` may be null.
      outputPath: >-
        response.docs[:10].{headline: headline.main, abstract: abstract,
        type_of_material: type_of_material, section_name: section_name,
        subsection_name: subsection_name, web_url: web_url} || (response && `[]`)
